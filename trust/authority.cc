// The file is the line "encke-authority 1", the line "admin ID HASH CREATED", and then the
// certificate and its key in PEM.
#include "trust/authority.h"

#include <unistd.h>

#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"
#include "trust/crypto.h"

namespace encke::trust {
namespace {

constexpr char kFirstAdmin[] = "admin";

}  // namespace

v1::Token MintToken(v1::Token::Role role, const std::string& name, const std::string& authority) {
  const Credential credential{RandomId(), RandomSecret(), authority};
  v1::Token token;
  token.set_id(credential.id);
  token.set_role(role);
  token.set_name(name);
  token.set_created_unix_us(absl::ToUnixMicros(Now()));
  token.set_secret_hash(Sha256(credential.secret));
  token.set_text(credential.Format());
  return token;
}

absl::StatusOr<v1::Token> Authority::Create(const std::filesystem::path& file) {
  if (access(file.c_str(), F_OK) == 0) {
    return absl::AlreadyExistsError(absl::StrCat(
        file.string(), " exists, and a new authority would end every token. For another admin, ",
        "run `encke token create --role admin --name NAME` on the broker's Unix socket"));
  }
  ENCKE_ASSIGN(const KeyPair keys, MakeSelfSigned("Encke"));
  ENCKE_ASSIGN(const std::string certificate, CertificateToDer(keys.certificate));
  v1::Token admin = MintToken(v1::Token::ADMIN, kFirstAdmin, certificate);
  ENCKE_TRY(
      WriteFileDurably(file,
                       absl::StrCat("encke-authority 1\nadmin ", admin.id(), " ",
                                    absl::WebSafeBase64Escape(admin.secret_hash()), " ",
                                    admin.created_unix_us(), "\n", keys.certificate, keys.key),
                       kOwnerOnly));
  return admin;
}

absl::StatusOr<Authority> Authority::Load(const std::filesystem::path& file) {
  ENCKE_ASSIGN(const std::string text, ReadFile(file, 64 * kKiB));
  absl::StatusOr<Authority> authority = Parse(text);
  ENCKE_TRY(Annotate(authority.status(), "cannot use ", file.string()));
  return authority;
}

absl::StatusOr<Authority> Authority::Parse(const std::string& text) {
  const std::vector<std::string> words = absl::StrSplit(
      absl::StripPrefix(text, "\xEF\xBB\xBF"), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  if (words.size() < 6 || words[0] != "encke-authority") {
    return Invalid("it is not an authority from `encke init`");
  }
  if (words[1] != "1") return Invalid("it is from a newer release");
  Authority authority;
  v1::Token& admin = authority.first_admin_;
  int64_t created_unix_us = 0;
  if (!CheckName("", words[3]).ok() || !absl::SimpleAtoi(words[5], &created_unix_us) ||
      !absl::WebSafeBase64Unescape(words[4], admin.mutable_secret_hash())) {
    return Invalid("its second line is damaged");
  }
  admin.set_id(words[3]);
  admin.set_role(v1::Token::ADMIN);
  admin.set_name(kFirstAdmin);
  admin.set_created_unix_us(created_unix_us);
  // Both fields hold the whole file: OpenSSL's PEM reader skips to the block that it needs.
  authority.keys_ = {text, text};
  ENCKE_ASSIGN(authority.certificate_, CertificateToDer(text));
  ENCKE_ASSIGN(const std::string key, KeyToDer(authority.keys_));
  authority.store_secret_ = Hmac(key, "store");
  authority.local_credential_ = {"local", Hmac(key, "local"), authority.certificate_};
  return authority;
}

}  // namespace encke::trust
