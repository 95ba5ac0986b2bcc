#include "rpc/address.h"

#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::rpc {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Address> SocketAddress(const fs::path& path) {
  constexpr size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;
  std::error_code error;
  const std::string absolute = fs::absolute(path, error);
  if (error || !path.has_filename()) {
    return Invalid("unix: needs the path of a socket, such as unix:/run/encke/broker.sock");
  }
  if (absolute.size() > kMaxPathBytes) {
    return Invalid("the socket path ", Printable(absolute), " has ", absolute.size(),
                   " bytes and Linux allows ", kMaxPathBytes, "; choose a shorter one");
  }
  return Address{.path = absolute};
}

absl::StatusOr<Address> DefaultAddress() {
  ENCKE_ASSIGN(const fs::path folder, RuntimeFolder());
  return SocketAddress(folder / "broker.sock");
}

absl::StatusOr<Address> TcpAddress(absl::string_view text) {
  const size_t colon = text.rfind(':');
  absl::string_view host = text.substr(0, colon);
  const bool bracketed = absl::StartsWith(host, "[") && absl::EndsWith(host, "]");
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [&](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' ||
           (bracketed && (c == ':' || c == '%'));
  };
  if (colon == absl::string_view::npos || host.empty() || !std::ranges::all_of(host, allowed)) {
    return Invalid("'", Printable(text),
                   "' is not an address; write HOST:PORT, [IPV6]:PORT or unix:PATH");
  }
  int port = 0;
  if (!absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > UINT16_MAX) {
    return Invalid("the port in '", Printable(text), "' must be a number from 0 to ", UINT16_MAX);
  }
  return Address{.host = std::string(host), .port = port};
}

}  // namespace

absl::StatusOr<fs::path> RuntimeFolder() {
  const fs::path runtime = GetEnv("XDG_RUNTIME_DIR");
  // A batch job inherits the variable from a login on another host, where the folder was.
  const bool usable = runtime.is_absolute() && access(runtime.c_str(), F_OK) == 0;
  fs::path folder = usable ? runtime / "encke" : fs::path(absl::StrCat("/tmp/encke-", geteuid()));
  // Clients make the folder too, or another user could make it between this check and connecting.
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return SystemError("cannot make ", folder.string());
  }
  struct stat found {};
  if (lstat(folder.c_str(), &found) != 0) return SystemError("cannot examine ", folder.string());
  if (!S_ISDIR(found.st_mode) || found.st_uid != geteuid() ||
      (found.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat(folder.string(), " must be a folder that you own and nobody else can open; ",
                     "remove it, or name another socket with unix:PATH"));
  }
  return folder;
}

std::string Address::ToString() const {
  if (!is_tcp()) return "unix:" + path;
  if (absl::StrContains(host, ':')) return absl::StrCat("[", host, "]:", port);
  return absl::StrCat(host, ":", port);
}

absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view list, bool tcp_allowed) {
  std::vector<Address> addresses;
  if (absl::StripAsciiWhitespace(list).empty()) {
    ENCKE_ASSIGN(addresses.emplace_back(), DefaultAddress());
    return addresses;
  }
  for (absl::string_view text : absl::StrSplit(list, ',')) {
    constexpr absl::string_view kUnix = "unix:";
    text = absl::StripAsciiWhitespace(text);
    if (absl::StartsWithIgnoreCase(text, kUnix)) {
      text.remove_prefix(kUnix.size());
      // Other gRPC tools write unix:///PATH.
      if (absl::StartsWith(text, "///")) text.remove_prefix(2);
      ENCKE_ASSIGN(addresses.emplace_back(), SocketAddress(std::string(text)));
      continue;
    }
    ENCKE_ASSIGN(addresses.emplace_back(), TcpAddress(text));
    if (!tcp_allowed) {
      return Invalid(text, " is a TCP address, which needs credentials: `encke init` for a ",
                     "broker, and otherwise --token or ENCKE_TOKEN. On a network where anyone ",
                     "may read your data and run code, give --insecure instead");
    }
  }
  return addresses;
}

}  // namespace encke::rpc
