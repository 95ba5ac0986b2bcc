// Where a space is in etcd.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/units.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"

namespace encke::etcd {

struct Member {
  rpc::Address address;
  rpc::ChannelOptions channel;

  std::string url() const { return (channel.tls ? "https://" : "http://") + address.ToString(); }
};

struct Options {
  std::vector<Member> members;
  // Spaces with other names share nothing with this one.
  std::string pool = "default";
  // How much of etcd's database is this space's to fill. The default is all of etcd's default.
  uint64_t quota_bytes = 2 * kGiB;
  // The most that one transaction carries. By default etcd refuses 1.5 MiB.
  uint64_t part_bytes = 512 * kKiB;
};

// http://HOST:PORT or https://HOST:PORT, between commas. Without a scheme, https if `tls` has
// anything.
absl::StatusOr<std::vector<Member>> ParseMembers(absl::string_view list, const rpc::Tls& tls);

}  // namespace encke::etcd
