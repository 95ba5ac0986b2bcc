#include "cli/commands/token.h"

#include "absl/strings/ascii.h"
#include "base/clock.h"
#include "cli/commands/common.h"
#include "trust/tokens.h"

namespace encke::cli {
namespace {

struct TokenFlags {
  std::string role;
  std::string name;
  OptionalText expires;
  std::string id;
};

std::string TokenState(const v1::Token& token) {
  if (token.revoked_unix_us() != 0) return "revoked";
  const int64_t end = token.expires_unix_us();
  return end != 0 && absl::FromUnixMicros(end) <= Now() ? "expired" : "good";
}

Json TokenObject(const v1::Token& token) {
  Json json = {{"id", token.id()},
               {"role", NameOf(token.role())},
               {"name", OrNull(token.name())},
               {"state", TokenState(token)},
               {"created", Timestamp(token.created_unix_us())},
               {"expires", Timestamp(token.expires_unix_us())},
               {"revoked", Timestamp(token.revoked_unix_us())}};
  if (!token.text().empty()) json["token"] = token.text();
  return json;
}

Outcome CreateToken(const CommonFlags& common, const TokenFlags& flags) {
  v1::CreateTokenRequest request;
  v1::Token::Role role{};
  if (!v1::Token::Role_Parse(absl::AsciiStrToUpper(flags.role), &role)) {
    return Invalid("--role is client, worker or admin");
  }
  request.set_role(role);
  ENCKE_TRY(CheckUtf8("--name", flags.name));
  request.set_name(flags.name);
  if (flags.expires) {
    ENCKE_ASSIGN(const absl::Duration life, DurationFlag("--expires", *flags.expires));
    if (life == absl::ZeroDuration()) return Invalid("--expires must be above 0");
    request.set_lifetime_seconds(absl::ToDoubleSeconds(life));
  }
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const v1::Token token, pool.CreateToken(request));
  return ReportNewToken(token, common.json);
}

Outcome ListTokens(const CommonFlags& common) {
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const std::vector<v1::Token> tokens, pool.ListTokens());
  std::vector<Row> rows = {{"ID", "ROLE", "NAME", "STATE", "CREATED", "EXPIRES"}};
  for (const v1::Token& token : tokens) {
    rows.push_back({token.id(), NameOf(token.role()), token.name().empty() ? "(any)" : token.name(),
                    TokenState(token), LocalTime(token.created_unix_us()),
                    LocalTime(token.expires_unix_us())});
  }
  return PrintResult(common.json ? Dump({{"tokens", ListOf(tokens, TokenObject)}})
                                 : FormatTable(rows));
}

std::string RevokedLine(const v1::Token& token) {
  return absl::StrCat("Revoked ", NameOf(token.role()), " token ", token.id(), ".\n");
}

Outcome RevokeByName(client::Client& pool, const std::string& name, bool json) {
  ENCKE_ASSIGN(std::vector<v1::Token> tokens, pool.ListTokens());
  std::erase_if(tokens, [&](const v1::Token& token) { return token.name() != name; });
  if (tokens.empty()) {
    return absl::NotFoundError("no token has that id or name; `encke token list` shows them");
  }
  ENCKE_ASSIGN(const v1::BrokerDescription broker, pool.Describe());
  if (std::ranges::count(tokens, broker.caller().id(), &v1::Token::id) > 0) {
    return Invalid("the token in use is one of ", name,
                   "'s, and cannot revoke itself; give the others' ids");
  }
  for (v1::Token& token : tokens) {
    ENCKE_ASSIGN(token, pool.RevokeToken(token.id()));
    if (!json) Print(RevokedLine(token));
  }
  return PrintResult(json ? Dump({{"tokens", ListOf(tokens, TokenObject)}}) : "");
}

Outcome RevokeToken(const CommonFlags& common, const TokenFlags& flags) {
  if (flags.id.empty() == flags.name.empty()) return Invalid("give a token's id, or a name");
  const absl::StatusOr<trust::Credential> whole = trust::Credential::Parse(flags.id);
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  if (!flags.name.empty()) return RevokeByName(pool, flags.name, common.json);
  // A user who was given no name is named after its first token, and the id comes first.
  const absl::StatusOr<v1::Token> token = pool.RevokeToken(whole.ok() ? whole->id : flags.id);
  if (absl::IsNotFound(token.status())) return RevokeByName(pool, flags.id, common.json);
  ENCKE_TRY(token.status());
  return PrintResult(common.json ? Dump(TokenObject(*token)) : RevokedLine(*token));
}

}  // namespace

ExitStatus ReportNewToken(const v1::Token& token, bool json) {
  Print(json ? Dump(TokenObject(token)) : token.text() + "\n");
  PrintStderr(absl::StrCat("That is ", NameOf(token.role()), " token ", token.id(),
                           token.name().empty() ? "" : ", for ", token.name(),
                           ", which expires: ", LocalTime(token.expires_unix_us()),
                           ". The pool keeps only its hash, so it is not shown again.\n"));
  return ExitStatus::kDone;
}

void AddTokenCommand(Syntax& program) {
  auto& flags = program.NewFlags<TokenFlags>();
  Syntax token = program.Group("token", "Let clients, workers and admins in");
  Syntax create = token.Command("create", "Print a new token, this once", CreateToken, flags);
  create.Value("--role", "client|worker|admin", flags.role, "What it may do")->required();
  create.Value("--name", "NAME", flags.name,
               "Its user (a new one), or the one name that a worker may take (any)");
  create.Value("--expires", "DURATION", flags.expires, "It ends after this long (never)");
  token.Command("list", "List the tokens, without their secrets", ListTokens);
  Syntax revoke = token.Command("revoke", "End a token, and the calls that are open with it",
                                RevokeToken, flags);
  revoke.Value("id", "ID", flags.id,
               "An id or a name from `encke token list`, or the token itself");
  revoke.Value("--name", "NAME", flags.name, "Every token of this user or worker");
}

}  // namespace encke::cli
