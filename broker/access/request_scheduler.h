// Shares the loop's time between users. A request is handled on arrival until its user has had a
// few milliseconds of the current turn. Further requests are queued for later turns, in which that
// user's calls are served round-robin. A call is not read while it has queued requests.
#pragma once

#include <google/protobuf/descriptor.h>

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "base/limits.h"
#include "rpc/stream.h"

namespace encke::broker {

class RequestScheduler {
 public:
  struct Input {
    // If set, a request of this type with too many fields ends its call.
    const google::protobuf::Descriptor* type = nullptr;
    // Each message is a list of requests. The handler gets lists of one.
    bool batched = false;
  };

  explicit RequestScheduler(const Limit& fields) : fields_(fields) {}

  // The stream's identity must be set.
  rpc::Stream::Handlers Wrap(std::shared_ptr<rpc::Stream> stream, const Input& input,
                             rpc::Stream::Handlers handlers);
  // None of a principal's requests is handled while it is suspended.
  void SetSuspended(const std::string& principal, bool suspended) {
    principals_[principal].suspended = suspended;
  }
  // Call this once in each turn, after its events. Returns whether it needs another turn at once.
  bool Turn();

 private:
  struct Call {
    std::shared_ptr<rpc::Stream> stream;
    Input input;
    rpc::Stream::Handlers handlers;
    std::string principal;
    // While the call is queued: its message, and how much of that has been handled.
    bool queued = false;
    std::string message;
    size_t offset = 0;
  };
  struct Principal {
    absl::Duration spent;
    std::deque<std::shared_ptr<Call>> queue;
    // Its time ran out in the last turn, so new arrivals go to the back of the queue.
    bool behind = false;
    bool suspended = false;
  };

  void Receive(const std::shared_ptr<Call>& call, const std::string& message);
  // Handles the request at `offset`, and advances `offset`. Returns whether the message has more.
  bool HandleNext(Principal& principal, Call& call, const std::string& message,
                  size_t& offset) const;
  void Serve(Principal& principal) const;
  static void Dequeue(Call& call);

  const Limit fields_;
  // Ordered, so that a simulation is deterministic.
  std::map<std::string, Principal> principals_;
};

}  // namespace encke::broker
