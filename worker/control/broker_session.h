// The worker's stream to the tuple space, across reconnections. Thread-safe.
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
#include "rpc/address.h"
#include "rpc/loop.h"
#include "rpc/stream.h"

namespace encke::worker {

class BrokerSession {
 public:
  // Runs on the loop's thread. If there is no stream, it runs at once with an UNAVAILABLE refusal.
  using Callback = std::function<void(const v1::SessionEvent&)>;

  struct Broker {
    v1::Endpoint store;
    rpc::Address reached;
    // How many times the worker has joined a broker.
    uint64_t join_count = 0;
    // Whether the broker's store has mirrors, as in a cluster.
    bool mirrored = false;
    // Set by the session, and stopped once the worker has joined a broker with another store.
    std::stop_token store_replaced;
  };

  explicit BrokerSession(rpc::Loop& loop) : loop_(loop) {}

  void Attach(std::shared_ptr<rpc::Stream> stream);
  // Fails the unanswered requests with UNAVAILABLE.
  void Detach();
  // Call once the worker has joined the pool through the attached stream.
  void SetBroker(Broker broker);
  std::optional<Broker> broker() const;
  // These three describe the broker that the worker joined last, even while it is disconnected.
  Broker last_broker() const;
  bool mirrored() const;
  bool trusts_fabric() const;

  // Sends with the request's own tag, which is 0 or kTakeTag. Does nothing if there is no stream.
  void Send(v1::SessionRequest request);
  void Write(v1::Transaction transaction);
  // Like Write, but waits about a millisecond so that later writes can share the message.
  void WriteSoon(v1::Transaction transaction);
  void Ask(v1::SessionRequest request, Callback callback);
  void Transact(v1::Transaction transaction, Callback callback);
  // Runs the callback that waits for this event, and returns whether there was one.
  bool Answer(const v1::SessionEvent& event);

  static constexpr uint64_t kTakeTag = 1;

 private:
  // Sends the batched requests, and then releases the lock.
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
