// Tracks the calls that are open on one broker, leader or follower. It limits the number and memory
// of each client's calls, and gives each user a fair share of the loop's time.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "broker/access/request_scheduler.h"
#include "rpc/server.h"

namespace encke::broker {

using StreamPtr = std::shared_ptr<rpc::Stream>;

class OpenCalls {
 public:
  // A leader splits a batch into its requests. A follower only relays it, and so keeps it whole.
  enum class Batches { kSplit, kWhole };
  // Sets the stream's identity, or refuses the call.
  using Identify = std::function<absl::Status(rpc::Stream&)>;

  OpenCalls(const Limits& limits, Batches batches)
      : limits_(limits), batches_(batches), scheduler_(limits.request_fields) {}

  rpc::Acceptor WithLimits(const std::string& method, Identify identify, rpc::Acceptor accept);
  void ForEach(absl::FunctionRef<void(rpc::Stream&)> visit) const;
  RequestScheduler& scheduler() { return scheduler_; }

  // Call this first in each turn, to handle the queued requests. Returns when it must next run.
  absl::Time Turn();

 private:
  // By the order of their arrival.
  using Calls = std::map<uint64_t, StreamPtr>;

  absl::Status CheckCallLimit(const rpc::Identity& who) const;
  void Track(const StreamPtr& stream, rpc::Stream::Handlers& handlers);
  // Aborts one client's calls, largest first, until the rest are within its limits.
  void EnforceMemoryLimits(const Calls& calls) const;

  const Limits& limits_;
  const Batches batches_;
  RequestScheduler scheduler_;
  // By rpc::Identity::principal. No entry is empty.
  std::map<std::string, Calls> calls_;
  uint64_t last_call_ = 0;
  absl::Time next_memory_check_ = absl::InfinitePast();
};

}  // namespace encke::broker
