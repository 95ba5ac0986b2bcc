#include "absl/strings/ascii.h"
#include "base/files.h"
#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/input/connect.h"
#include "cli/input/daemon_flags.h"
#include "cli/input/flag_values.h"
#include "cli/output/json.h"
#include "cli/output/table.h"
#include "cli/output/words.h"
#include "trust/authority.h"

namespace encke::cli {
namespace {

std::string Moment(int64_t unix_us) {
  if (unix_us == 0) return "never";
  return absl::FormatTime("%F %T", absl::FromUnixMicros(unix_us), absl::LocalTimeZone());
}

// The token alone goes to standard output, so that a script can take it.
Outcome ReportNewToken(const v1::Token& token, const Flags& flags) {
  Print(flags.common.json ? TokenJson(token) : token.text() + "\n");
  Remark(absl::StrCat("That is ", Word(token.role()), " token ", token.id(),
                      token.name().empty() ? "" : ", for ", token.name(),
                      ", which expires: ", Moment(token.expires_unix_us()),
                      ". The pool keeps only its hash, so it is not shown again.\n"));
  return ExitStatus::kDone;
}

}  // namespace

Outcome MakeAuthority(const Flags& flags) {
  ENCKE_ASSIGN(const std::filesystem::path state, StateFolder(flags.daemon, "broker"));
  const std::filesystem::path file = flags.daemon.authority.value_or(state / trust::kAuthorityFile);
  if (!flags.daemon.authority) ENCKE_TRY(MakePrivateFolder(state));
  ENCKE_ASSIGN(const v1::Token admin, trust::Authority::Create(file));
  Remark(absl::StrCat("The pool's authority is ", file.string(),
                      ". A broker that is running takes it up when it next starts.\n"));
  return ReportNewToken(admin, flags);
}

Outcome CreateToken(const Flags& flags) {
  v1::CreateTokenRequest request;
  v1::Token::Role role{};
  if (!v1::Token::Role_Parse(absl::AsciiStrToUpper(flags.token.role), &role)) {
    return Invalid("--role is client, worker or admin");
  }
  request.set_role(role);
  ENCKE_TRY(CheckUtf8("--name", flags.token.name));
  request.set_name(flags.token.name);
  if (flags.token.expires) {
    ENCKE_ASSIGN(const absl::Duration life, DurationFlag("--expires", *flags.token.expires));
    if (life == absl::ZeroDuration()) return Invalid("--expires must be above 0");
    request.set_lifetime_seconds(absl::ToDoubleSeconds(life));
  }
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const v1::Token token, pool.CreateToken(request));
  return ReportNewToken(token, flags);
}

Outcome RevokeToken(const Flags& flags) {
  const absl::StatusOr<trust::Credential> whole = trust::Credential::Parse(flags.subject);
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const v1::Token token, pool.RevokeToken(whole.ok() ? whole->id : flags.subject));
  Print(flags.common.json
            ? TokenJson(token)
            : absl::StrCat("Revoked ", Word(token.role()), " token ", token.id(), ".\n"));
  return ExitStatus::kDone;
}

Outcome ListTokens(const Flags& flags) {
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const std::vector<v1::Token> tokens, pool.ListTokens());
  std::vector<Row> rows = {{"ID", "ROLE", "NAME", "STATE", "CREATED", "EXPIRES"}};
  for (const v1::Token& token : tokens) {
    rows.push_back({token.id(), Word(token.role()), token.name().empty() ? "(any)" : token.name(),
                    TokenState(token), Moment(token.created_unix_us()),
                    Moment(token.expires_unix_us())});
  }
  Print(flags.common.json ? TokensJson(tokens) : FormatTable(rows));
  return ExitStatus::kDone;
}

Outcome ListAudit(const Flags& flags) {
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const std::vector<v1::AuditRecord> records, pool.ListAudit());
  std::vector<Row> rows = {{"WHEN", "WHO", "TOKEN", "FROM", "ACTION"}};
  for (const v1::AuditRecord& record : records) {
    rows.push_back({Moment(record.unix_us()), record.user(),
                    record.token().empty() ? "-" : record.token(), record.address(),
                    OneLine(record.action())});
  }
  Print(flags.common.json ? AuditJson(records) : FormatTable(rows));
  return ExitStatus::kDone;
}

}  // namespace encke::cli
