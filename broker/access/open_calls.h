// The calls that each user has open on one broker, leader or follower. It holds a client to its
// limits on their number and memory, and every user to a share of the loop's time.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "base/limits.h"
#include "broker/access/request_scheduler.h"
#include "rpc/server.h"

namespace encke::broker {

using StreamPtr = std::shared_ptr<rpc::Stream>;

// Used on the loop's thread.
class OpenCalls {
 public:
  // A relay hands a batch on whole. Only a broker that handles its requests takes it apart.
  enum class Batches { kSplit, kWhole };
  // Sets the stream's identity, or refuses the call.
  using Identify = std::function<absl::Status(rpc::Stream&)>;

  OpenCalls(const Limits& limits, Batches batches)
      : limits_(limits), batches_(batches), scheduler_(limits.request_fields) {}

  rpc::Acceptor WithLimits(const std::string& method, Identify identify, rpc::Acceptor accept);
  void ForEach(absl::FunctionRef<void(rpc::Stream&)> visit) const;
  RequestScheduler& scheduler() { return scheduler_; }

  // First in each turn: handles requests that have waited. Returns when it next wants to run.
  absl::Time Turn();

 private:
  // By the order of their arrival.
  using Calls = std::map<uint64_t, StreamPtr>;

  absl::Status CheckCallLimit(const rpc::Identity& who) const;
  void Track(const StreamPtr& stream, rpc::Stream::Handlers& handlers);
  void EnforceMemoryLimits(const Calls& calls) const;

  const Limits& limits_;
  const Batches batches_;
  RequestScheduler scheduler_;
  // By party. None is empty.
  std::map<std::string, Calls> calls_;
  uint64_t last_call_ = 0;
  absl::Time next_memory_check_ = absl::InfinitePast();
};

}  // namespace encke::broker
