// The sending side of one call to the service.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <variant>

#include "absl/status/status.h"
#include "base/quota.h"
#include "base/units.h"
#include "rpc/stream.h"
#include "tuplespace/space.h"

namespace encke::tuplespace {

// A reply fits the 4 MiB that gRPC clients accept by default, unless one of its tuples does not.
inline constexpr ReplyBudget kReplyBudget = {.soft_bytes = 3 * kMiB, .hard_bytes = 56 * kMiB};

// An Event is something to tell a client, in a form that is the same for all four methods.
struct Notice {
  v1::Change::Kind kind;
  TuplePtr tuple;
};
// Says that a watch or a standing take has been sent all the tuples that existed when it began.
struct CaughtUp {};
struct LeaseAnswer {
  uint64_t lease = 0;
};
using Event = std::variant<Notice, CaughtUp, Space::Outcome, LeaseAnswer, absl::Status>;

// The memory that an event keeps in use.
uint64_t EventBytes(const Event& event);

// Encodes events as the messages of the call's method, in order, as fast as the client reads them.
// Events that must wait are queued, and share their tuples with the space instead of copying them.
class ReplyStream : public std::enable_shared_from_this<ReplyStream> {
 public:
  enum class Method { kTransact, kWatch, kLease, kSession };
  // Called when events begin to queue. The owner then calls Drain until congested() is false.
  using OnCongested = std::function<void(std::shared_ptr<ReplyStream>)>;

  ReplyStream(Method method, std::shared_ptr<rpc::Stream> stream, uint64_t max_queue_bytes,
              OnCongested on_congested);

  Method method() const { return method_; }
  const rpc::Identity& identity() const { return stream_->identity; }
  bool in_session() const { return method_ == Method::kSession; }
  bool congested() const { return !queue_.empty(); }
  // Whether the call has ended, so that nothing more can reach the client.
  bool over() const { return over_ || !stream_->listening(); }

  // Ends the call if more than `max_queue_bytes` are queued.
  void Send(uint64_t tag, Event event);
  // Sends a tuple that is in the space now. While queued it holds `charge`, and its size is exempt.
  void SendExisting(uint64_t tag, v1::Change::Kind kind, TupleRef tuple,
                    const Quota::Charge& charge);
  void Drain();

  // Each transaction or lease request is counted by OpenRequest, and later gets one Answer.
  void OpenRequest() { ++open_requests_; }
  // With tag 0, only a refusal is sent.
  void Answer(uint64_t tag, Event event);

  void FinishWhenAnswered();
  // Ends the call, and drops the queued events.
  void Finish(const absl::Status& status);

 private:
  struct Existing {
    v1::Change::Kind kind;
    TupleRef tuple;
    Quota::Charge charge;
  };
  struct Queued {
    uint64_t tag = 0;
    std::variant<Event, Existing> content;
    uint64_t bytes = 0;
  };

  bool CanWrite() const;
  void Enqueue(Queued queued);
  void Write(uint64_t tag, const Event& event);
  void FinishIfDone();

  const Method method_;
  const std::shared_ptr<rpc::Stream> stream_;
  const uint64_t max_queue_bytes_;
  const OnCongested on_congested_;
  std::deque<Queued> queue_;
  uint64_t open_requests_ = 0;
  bool finishing_ = false;
  bool over_ = false;
};

}  // namespace encke::tuplespace
