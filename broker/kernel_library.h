// The kernels that the broker has read, and the threads that run the reader on new ones.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "broker/core.h"
#include "encke/v1/broker.pb.h"
#include "rpc/loop.h"
#include "transport/disk_store.h"

namespace encke::broker {

// Used on the loop's thread, and destroyed once the loop has stopped.
class KernelLibrary {
 public:
  using Callback = std::function<void(const absl::StatusOr<v1::PreparedKernel>&)>;

  KernelLibrary(Core& core, rpc::Loop& loop, const transport::DiskStore& store);
  ~KernelLibrary();

  // Calls back at once if the source is known or wrong, and otherwise once it has been read.
  void Prepare(v1::KernelSource source, Callback callback);
  // Without the program's text. Null if there is no such kernel.
  const v1::Reading* Find(const std::string& hash) const;

 private:
  struct Unread {
    std::string hash;
    v1::KernelSource source;
  };

  void Observe(const tuplespace::Change& change);
  void ReadUntilStopped();
  void Deliver(Unread unread, absl::StatusOr<v1::Reading> reading);
  absl::StatusOr<v1::PreparedKernel> Keep(Unread unread, absl::StatusOr<v1::Reading> reading);

  Core& core_;
  rpc::Loop& loop_;
  const transport::DiskStore& store_;
  absl::node_hash_map<std::string, v1::Reading> readings_;
  absl::flat_hash_map<std::string, std::vector<Callback>> callbacks_;
  size_t callback_count_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Unread> unread_;
  bool stopping_ = false;
  std::vector<std::jthread> readers_;
};

}  // namespace encke::broker
