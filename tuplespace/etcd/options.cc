#include "tuplespace/etcd/options.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::etcd {

absl::StatusOr<std::vector<Member>> ParseMembers(absl::string_view list, const rpc::Tls& tls) {
  const bool has_files = !tls.authorities.empty() || !tls.key.empty();
  std::vector<Member> members;
  for (const absl::string_view given : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const std::string url = absl::AsciiStrToLower(absl::StripAsciiWhitespace(given));
    absl::string_view rest = absl::StripSuffix(url, "/");
    const bool plain = absl::ConsumePrefix(&rest, "http://");
    const bool secure = !plain && (absl::ConsumePrefix(&rest, "https://") || has_files);
    if (plain && has_files) {
      return Invalid(Printable(url), " would not use the certificates; write https://");
    }
    const auto addresses = rpc::ParseAddresses(rest.empty() ? ":" : rest, /*tcp_allowed=*/true);
    if (!addresses.ok() || !addresses->front().is_tcp()) {
      return Invalid("'", Printable(url), "' is not the URL of an etcd member; write ",
                     "http://HOST:PORT or https://HOST:PORT");
    }
    members.push_back({addresses->front(), {.tls = secure ? std::optional(tls) : std::nullopt}});
  }
  if (members.empty()) return Invalid("name at least one member of etcd");
  return members;
}

}  // namespace encke::etcd
