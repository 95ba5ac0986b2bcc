// A running broker: the space, the scheduler, the buffer store and the gRPC services.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/limits.h"
#include "broker/jobs/retention_limits.h"
#include "rpc/address.h"
#include "trust/authority.h"
#include "tuplespace/etcd/options.h"

namespace encke::broker {

// Whom a broker lets in.
struct Policy {
  // If null, nothing is encrypted and every caller is an admin.
  std::shared_ptr<const trust::Authority> authority;
  Limits limits;
  bool no_rdma = false;
  // The whole pool does without encryption on RDMA.
  bool trusted_fabric = false;

  std::string store_secret() const { return authority ? authority->store_secret() : ""; }
};

struct Options {
  std::vector<rpc::Address> listen;
  std::filesystem::path state;
  RetentionLimits retention;
  Policy policy;
  // With no members, the space is in SQLite.
  etcd::Options etcd;
  // Where a cluster's other brokers reach this one. By default, where it first listens.
  std::optional<rpc::Address> advertise;
};

class Broker {
 public:
  // Returns once it is listening.
  static absl::StatusOr<std::unique_ptr<Broker>> Start(const Options& options);
  virtual ~Broker() = default;

  // With the ports that were chosen for port 0.
  virtual const std::vector<rpc::Address>& addresses() const = 0;
  // Serves until Stop, or until the store fails for good.
  virtual absl::Status Run() = 0;
  // From any thread.
  virtual void Stop() = 0;
};

}  // namespace encke::broker
