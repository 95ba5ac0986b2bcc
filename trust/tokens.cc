#include "trust/tokens.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/ids.h"
#include "base/status.h"

namespace encke::trust {
namespace {

constexpr char kTokenPrefix[] = "encke1.";

}  // namespace

absl::StatusOr<Credential> Credential::Parse(absl::string_view text) {
  std::string compact(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  std::erase_if(compact, absl::ascii_isspace);
  if (!absl::StartsWith(compact, kTokenPrefix)) {
    return Invalid("that is not a token, which starts with ", kTokenPrefix,
                   " and comes from `encke init` or `encke token create`. ",
                   "A file of one, in UTF-8, is given as @FILE");
  }
  std::vector<std::string> parts = absl::StrSplit(compact, '.');
  if (parts.size() == 3) parts.emplace_back();
  Credential credential;
  if (parts.size() != 4 || !CheckName("", parts[1]).ok() ||
      !absl::WebSafeBase64Unescape(parts[2], &credential.secret) ||
      !absl::WebSafeBase64Unescape(parts[3], &credential.authority)) {
    return Invalid("the token is damaged or cut short; copy all of it");
  }
  credential.id = parts[1];
  return credential;
}

std::string Credential::Bearer() const {
  return absl::StrCat(kTokenPrefix, id, ".", absl::WebSafeBase64Escape(secret));
}

std::string Credential::Format() const {
  return absl::StrCat(Bearer(), ".", absl::WebSafeBase64Escape(authority));
}

std::string WithoutTokens(absl::string_view text) {
  // The prefix with only an id is shorter than this, as is most other text with that prefix.
  constexpr size_t kMinTokenBytes = 40;
  std::string rest(text);
  for (size_t at = 0; (at = rest.find(kTokenPrefix, at)) != std::string::npos; ++at) {
    size_t end = at;
    while (end < rest.size() &&
           (absl::ascii_isalnum(rest[end]) || absl::StrContains("._-", rest[end]))) {
      ++end;
    }
    if (end - at >= kMinTokenBytes) rest.replace(at, end - at, "[a token]");
  }
  return rest;
}

}  // namespace encke::trust
