// The settings for keeping a space in etcd.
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
  // Spaces with different pool names share nothing.
  std::string pool = "default";
  // How much of etcd's database this space may fill. The default equals etcd's default quota.
  uint64_t quota_bytes = 2 * kGiB;
  // The most that one transaction carries. By default etcd refuses a request of 1.5 MiB.
  uint64_t part_bytes = 512 * kKiB;
};

// Parses a comma-separated list of http://HOST:PORT or https://HOST:PORT. A URL without a scheme is
// https if `tls` has an authority or a key.
absl::StatusOr<std::vector<Member>> ParseMembers(absl::string_view list, const rpc::Tls& tls);

}  // namespace encke::etcd
