// Starts and runs a broker: its state folder, ports and event loop. leader/leader.h has its work.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/limits.h"
#include "broker/jobs/retention_limits.h"
#include "rpc/address.h"
#include "transport/server.h"
#include "trust/authority.h"
#include "tuplespace/etcd/options.h"

namespace encke::broker {

// Whom a broker lets in, and how much they may ask of it.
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
  // If there are no members, the broker stands alone and keeps its space in SQLite.
  etcd::Options etcd;
  // Where a cluster's other brokers reach this one. The default is its first TCP address, if any.
  std::optional<rpc::Address> advertise;
  // The port for direct and RDMA links to its store. If 0, a free one.
  int store_port = 0;
  transport::RdmaMarking marking;
};

class Broker {
 public:
  // Returns once it is listening.
  static absl::StatusOr<std::unique_ptr<Broker>> Start(const Options& options);
  virtual ~Broker() = default;

  // Any port 0 is replaced by the port that was chosen.
  virtual const std::vector<rpc::Address>& addresses() const = 0;
  // Serves until Stop, or until the store fails for good.
  virtual absl::Status Run() = 0;
  // Safe from any thread.
  virtual void Stop() = 0;
};

}  // namespace encke::broker
