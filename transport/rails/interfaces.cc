#include "transport/rails/interfaces.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text.h"
#include "base/unique_handle.h"

namespace encke::transport {
namespace {

std::vector<Interface> AllInterfaces() {
  ifaddrs* found = nullptr;
  if (getifaddrs(&found) != 0) return {};
  const UniqueHandle<ifaddrs, freeifaddrs> owned(found);
  std::vector<Interface> all;
  for (; found != nullptr; found = found->ifa_next) {
    const int family = found->ifa_addr != nullptr ? found->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    all.push_back({SocketAddress(*found->ifa_addr), SocketAddress(*found->ifa_netmask),
                   found->ifa_name, (found->ifa_flags & IFF_UP) != 0,
                   (found->ifa_flags & IFF_RUNNING) != 0});
  }
  return all;
}

bool SharePrefix(const SocketAddress& a, const SocketAddress& b, size_t bits) {
  if (a.family() != b.family()) return false;
  for (size_t bit = 0; bit < bits; ++bit) {
    const std::byte differences = a.host_bytes()[bit / 8] ^ b.host_bytes()[bit / 8];
    if ((differences & std::byte{0x80} >> bit % 8) != std::byte{0}) return false;
  }
  return true;
}

absl::StatusOr<std::vector<std::string>> HostsInSubnet(const std::string& text) {
  const size_t slash = text.find('/');
  const auto base = Resolve(text.substr(0, slash), 0);
  size_t bits = 0;
  if (!base.ok() || !absl::SimpleAtoi(text.substr(slash + 1), &bits) ||
      bits > 8 * base->front().host_bytes().size()) {
    return Invalid("'", Printable(text), "' is not a subnet; write one as 10.1.0.0/16");
  }
  std::vector<std::string> hosts;
  for (const Interface& one : ListInterfaces()) {
    if (SharePrefix(one.address, base->front(), bits)) hosts.push_back(one.address.host());
  }
  if (!hosts.empty()) return hosts;
  return absl::UnavailableError("no interface of this host has an address in " + text);
}

template <typename T>
void AppendBytes(const T& value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Asks as `ip route get TO from FROM` does.
std::string RouteRequest(const SocketAddress& from, const SocketAddress& to) {
  const size_t size = to.host_bytes().size();
  const auto bits = static_cast<unsigned char>(8 * size);
  std::string bytes;
  AppendBytes(nlmsghdr{static_cast<uint32_t>(NLMSG_LENGTH(sizeof(rtmsg)) + 2 * RTA_LENGTH(size)),
                       RTM_GETROUTE, NLM_F_REQUEST},
              bytes);
  AppendBytes(rtmsg{static_cast<unsigned char>(to.family()), bits, bits}, bytes);
  for (const auto& [type, address] : {std::pair(RTA_DST, &to), std::pair(RTA_SRC, &from)}) {
    AppendBytes(rtattr{static_cast<uint16_t>(RTA_LENGTH(size)), static_cast<uint16_t>(type)},
                bytes);
    bytes.append(reinterpret_cast<const char*>(address->host_bytes().data()), size);
  }
  return bytes;
}

}  // namespace

bool Interface::Reaches(const SocketAddress& other) const {
  size_t bits = 0;
  for (const std::byte byte : netmask.host_bytes())
    bits += std::popcount(std::to_integer<uint8_t>(byte));
  return SharePrefix(address, other, bits);
}

std::vector<Interface> ListInterfaces() {
  std::vector<Interface> all = AllInterfaces();
  std::erase_if(all, [](const Interface& one) { return one.address.host().starts_with("fe80:"); });
  std::ranges::stable_sort(all, {}, [](const Interface& one) { return one.address.family(); });
  return all;
}

std::optional<Interface> InterfaceWith(const SocketAddress& address) {
  for (Interface& one : AllInterfaces()) {
    // A loopback interface has every address of its subnet.
    if (one.address.is_loopback() ? !one.Reaches(address) : one.address.host() != address.host()) {
      continue;
    }
    one.address = address;
    return one;
  }
  return std::nullopt;
}

uint32_t MtuOf(const Interface& interface) {
  const Fd any(socket(AF_INET, SOCK_DGRAM | kSocketFlags, 0));
  ifreq request{};
  interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
  return ioctl(any.get(), SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : 0;
}

absl::StatusOr<std::vector<std::string>> HostsNamedBy(const std::string& text) {
  if (text.find('/') != std::string::npos) return HostsInSubnet(text);
  if (if_nametoindex(text.c_str()) == 0) {
    if (Resolve(text, 0).ok()) return std::vector{text};
    return absl::UnavailableError(absl::StrCat("'", Printable(text), "' is no interface of this ",
                                               "host, address or known name; see `ip address`"));
  }
  const std::vector<Interface> all = ListInterfaces();
  const auto found = std::ranges::find(all, text, &Interface::name);
  if (found != all.end()) return std::vector{found->address.host()};
  return absl::UnavailableError(absl::StrCat("the interface ", text, " has no IP address"));
}

absl::StatusOr<std::string> LocalAddressToward(const std::string& host) {
  // Connecting a datagram socket only chooses the route, so any port will do.
  const absl::StatusOr<std::vector<SocketAddress>> addresses = Resolve(host, 1);
  absl::Status failure = addresses.status();
  for (const SocketAddress& to : addresses.value_or(std::vector<SocketAddress>())) {
    const Fd probe(socket(to.family(), SOCK_DGRAM | kSocketFlags, 0));
    if (probe && connect(probe.get(), to.get(), to.length()) == 0) {
      ENCKE_ASSIGN(const SocketAddress own, OwnAddress(probe.get()));
      return own.host();
    }
    failure = SystemError("connect");
  }
  // Names and routes may appear later, as while a host boots, so this is no fault of the settings.
  return absl::UnavailableError(
      absl::StrCat("cannot find a route to '", Printable(host), "': ", failure.message()));
}

bool LeavesBy(const Interface& interface, const SocketAddress& to) {
  if (interface.address.family() != to.family()) return false;
  const Fd kernel(socket(AF_NETLINK, SOCK_RAW | kSocketFlags, NETLINK_ROUTE));
  const std::string request = RouteRequest(interface.address, to);
  alignas(nlmsghdr) std::array<char, 4096> answer{};
  // The kernel has answered by the time that the request has been sent.
  if (send(kernel.get(), request.data(), request.size(), 0) < 0 ||
      recv(kernel.get(), answer.data(), answer.size(), 0) < 0) {
    return false;
  }
  auto* header = reinterpret_cast<nlmsghdr*>(answer.data());
  if (header->nlmsg_type != RTM_NEWROUTE) return false;
  int left = static_cast<int>(RTM_PAYLOAD(header));
  for (rtattr* part = RTM_RTA(NLMSG_DATA(header)); RTA_OK(part, left);
       part = RTA_NEXT(part, left)) {
    if (part->rta_type != RTA_OIF) continue;
    return *static_cast<const unsigned*>(RTA_DATA(part)) == if_nametoindex(interface.name.c_str());
  }
  return false;
}

}  // namespace encke::transport
