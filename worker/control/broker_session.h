// The worker's stream to the tuple space, whichever connection carries it now. Thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/container/btree_map.h"
#include "encke/v1/transport.pb.h"
#include "encke/v1/tuples.pb.h"
#include "rpc/loop.h"
#include "rpc/stream.h"

namespace encke::worker {

class BrokerSession {
 public:
  // Runs on the loop's thread, or at once if there is no stream. UNAVAILABLE is a refusal too.
  using Callback = std::function<void(const v1::SessionEvent&)>;

  struct Broker {
    v1::Endpoint store;
    std::string host;
    // Rises each time that the worker joins.
    uint64_t join_count = 0;
    // As in v1::BrokerDescription.
    bool mirrored = false;
    // Set by the session, and stopped once the worker has joined a broker with another store.
    std::stop_token store_replaced;
  };

  explicit BrokerSession(rpc::Loop& loop) : loop_(loop) {}

  void Attach(std::shared_ptr<rpc::Stream> stream);
  // Refuses the requests that are unanswered.
  void Detach();
  // The worker has joined through this stream.
  void SetBroker(Broker broker);
  std::optional<Broker> broker() const;
  // Of the broker that it joined last.
  bool mirrored() const;
  bool trusts_fabric() const;

  // Sends with the request's own tag, which is 0 or kTakeTag. Does nothing if there is no stream.
  void Send(v1::SessionRequest request);
  void Write(v1::Transaction transaction);
  // Lets the write wait about a millisecond, to share a message with those that follow it.
  void WriteSoon(v1::Transaction transaction);
  void Ask(v1::SessionRequest request, Callback callback);
  void Transact(v1::Transaction transaction, Callback callback);
  // Runs the callback that waits for this event, and tells whether there was one.
  bool Answer(const v1::SessionEvent& event);

  static constexpr uint64_t kTakeTag = 1;

 private:
  // Releases the lock, and sends what is unsent.
  void Flush(std::unique_lock<std::mutex> lock);

  rpc::Loop& loop_;
  rpc::Timer flush_timer_{loop_, [this] { Flush(std::unique_lock(mutex_)); }};
  mutable std::mutex mutex_;
  v1::SessionRequests unsent_;
  uint64_t unsent_bytes_ = 0;
  std::shared_ptr<rpc::Stream> stream_;
  Broker broker_;
  bool joined_ = false;
  std::stop_source store_replaced_;
  uint64_t last_tag_ = kTakeTag;
  absl::btree_map<uint64_t, Callback> callbacks_;
};

}  // namespace encke::worker
