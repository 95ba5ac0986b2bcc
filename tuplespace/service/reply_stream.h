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

// What a client is told, whichever method it called.
struct Notice {
  v1::Change::Kind kind;
  TuplePtr tuple;
};
struct CaughtUp {};
struct LeaseAnswer {
  uint64_t lease = 0;
};
using Event = std::variant<Notice, CaughtUp, Space::Outcome, LeaseAnswer, absl::Status>;

// The memory that an event keeps in use.
uint64_t EventBytes(const Event& event);

// Puts events into the messages of the call's method, in order, as fast as the client reads them.
// Those that must wait share their tuples with the space.
class ReplyStream : public std::enable_shared_from_this<ReplyStream> {
 public:
  enum class Method { kTransact, kWatch, kLease, kSession };
  // Asks for calls to Drain, until the caller is no longer congested.
  using OnCongested = std::function<void(std::shared_ptr<ReplyStream>)>;

  ReplyStream(Method method, std::shared_ptr<rpc::Stream> stream, uint64_t max_queue_bytes,
              OnCongested on_congested);

  Method method() const { return method_; }
  const rpc::Identity& identity() const { return stream_->identity; }
  bool in_session() const { return method_ == Method::kSession; }
  bool congested() const { return !queue_.empty(); }
  // Nothing more reaches the client.
  bool over() const { return over_ || !stream_->listening(); }

  // Ends the call if too much waits already.
  void Send(uint64_t tag, Event event);
  // For a tuple that is in the space now: any number of these may wait, each with `charge`.
  void SendExisting(uint64_t tag, v1::Change::Kind kind, TupleRef tuple,
                    const Quota::Charge& charge);
  void Drain();

  // Each transaction or lease request is opened, and later answered once.
  void OpenRequest() { ++open_requests_; }
  // With tag 0, only a refusal is sent.
  void Answer(uint64_t tag, Event event);

  void FinishWhenAnswered();
  // Drops what waits.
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
