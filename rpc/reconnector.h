// Connects a client or a worker to one broker after another, with exponential backoff.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/backoff.h"
#include "base/clock.h"
#include "rpc/broker_list.h"
#include "rpc/connection.h"
#include "rpc/loop.h"

namespace encke::rpc {

// Used on the loop's thread.
class Reconnector {
 public:
  // `on_connect` makes the first call on each new connection. If that fails, the owner disconnects,
  // tells brokers() of the failure, and connects again.
  Reconnector(Loop& loop, BrokerList brokers, std::function<void(Connection&)> on_connect)
      : loop_(loop), brokers_(std::move(brokers)), on_connect_(std::move(on_connect)) {}

  void Connect() {
    connection_ = std::make_unique<Connection>(loop_, brokers_.current(), brokers_.options());
    on_connect_(*connection_);
  }
  // Connects after a pause that doubles with each call, up to `longest_pause`.
  void ConnectLater(absl::Duration longest_pause) {
    timer_.Set(After(std::min(backoff_.Next(), longest_pause)));
  }
  void ResetBackoff() { backoff_.Reset(); }
  // Also cancels a connection that is yet to be made.
  void Disconnect() {
    connection_.reset();
    timer_.Set(absl::InfiniteFuture());
  }

  // Null between connections.
  Connection* connection() const { return connection_.get(); }
  BrokerList& brokers() { return brokers_; }
  const Address& address() const { return brokers_.current(); }

 private:
  Loop& loop_;
  BrokerList brokers_;
  const std::function<void(Connection&)> on_connect_;
  std::unique_ptr<Connection> connection_;
  Backoff backoff_{absl::Milliseconds(20), absl::Minutes(1)};
  Timer timer_{loop_, [this] { Connect(); }};
};

}  // namespace encke::rpc
