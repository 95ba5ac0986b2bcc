// The kernels that the broker has read, and the threads that run the reader on new ones.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "broker/access/usage.h"
#include "broker/core.h"
#include "broker/depot.h"
#include "encke/v1/broker.pb.h"
#include "rpc/background.h"

namespace encke::broker {

// As kernels::Read.
using KernelReader = std::function<absl::StatusOr<v1::Reading>(const v1::KernelSource&)>;

// Used on the loop's thread.
class KernelLibrary {
 public:
  using Callback = std::function<void(const absl::StatusOr<v1::PreparedKernel>&)>;

  // Without `read`, it runs the real reader.
  KernelLibrary(Core& core, rpc::Loop& loop, const Depot& store, Usage& usage, const Limits& limits,
                KernelReader read);

  // Calls back at once if the source is known or wrong, and otherwise once it has been read.
  void Prepare(const rpc::Identity& who, v1::KernelSource source, Callback callback);
  // Without the program's text. Null if there is no such kernel.
  const v1::Reading* Find(const std::string& hash) const;

 private:
  struct Unread {
    std::string hash;
    v1::KernelSource source;
    rpc::Identity sender;
  };

  void Observe(const tuplespace::Change& change);
  absl::Status CheckRoomToRead(const rpc::Identity& who, const std::string& hash);
  void Deliver(Unread unread, absl::StatusOr<v1::Reading> reading);
  absl::StatusOr<v1::PreparedKernel> Keep(Unread unread, absl::StatusOr<v1::Reading> reading);

  Core& core_;
  const Depot& store_;
  Usage& usage_;
  const Limits& limits_;
  const KernelReader read_;
  absl::node_hash_map<std::string, v1::Reading> readings_;
  absl::flat_hash_map<std::string, std::vector<Callback>> callbacks_;
  size_t callback_count_ = 0;
  absl::flat_hash_map<std::string, size_t> unread_by_user_;
  rpc::Background readers_;
};

}  // namespace encke::broker
