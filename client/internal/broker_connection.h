// The connection to whichever broker answers. Private to this folder.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "encke/v1/broker.pb.h"
#include "rpc/broker_list.h"
#include "rpc/loop.h"
#include "rpc/reconnector.h"

namespace encke::client {

// Owns the thread on which every callback runs. Its methods are safe from any thread.
class BrokerConnection {
 public:
  struct Observer {
    // `run` is a new Run stream, and `host` is where the broker was reached.
    std::function<void(std::shared_ptr<rpc::Stream> run, const v1::BrokerDescription& broker,
                       const std::string& host)>
        on_connected;
    std::function<void(const std::string& events)> on_events;
    // No broker is sought again until the next Call or ReconnectIfIdle.
    std::function<void(const absl::Status&)> on_give_up;
  };

  struct Call {
    std::string method;
    std::shared_ptr<const google::protobuf::Message> request;
    absl::Duration timeout = absl::Minutes(2);
    // It is harmless to make it again after losing the broker.
    bool idempotent = true;
    std::function<void(const std::string&)> on_message;
    std::function<void(const absl::Status&)> on_close;
  };

  BrokerConnection(rpc::BrokerList brokers, absl::Duration reconnect_timeout, Observer observer);
  // Calls nothing back once it has returned.
  ~BrokerConnection();

  // Tries each address once, or for a few seconds while a cluster has no leader.
  absl::Status Connect();
  // Seeks a broker again, if it had given up.
  void ReconnectIfIdle();

  // Makes the call as soon as there is a broker. The result is for Forget.
  uint64_t Start(Call call);
  void Forget(uint64_t call);
  // Makes the call and waits for its one reply.
  absl::Status Ask(Call call, google::protobuf::Message& reply);

  void RunAfter(absl::Duration delay, std::function<void()> task);

 private:
  struct OpenCall {
    Call call;
    // Null while it waits for a broker.
    std::shared_ptr<rpc::Stream> stream;
    std::optional<absl::Time> first_lost;
  };
  enum class State { kIdle, kConnecting, kConnected };

  void StartConnecting(absl::Duration timeout);
  void Handshake(rpc::Connection& connection);
  void OnAddressFailed(const absl::Status& status);
  void OnDescribed(const v1::BrokerDescription& description);
  void OnRunClosed(const absl::Status& status);
  void GiveUp(const absl::Status& status);
  void Open(uint64_t number);
  void OnCallClosed(uint64_t number, const absl::Status& status);
  void RunDueTasks();

  const absl::Duration reconnect_timeout_;
  const Observer observer_;
  std::atomic<uint64_t> calls_started_ = 0;
  rpc::Loop loop_;

  // These belong to the loop's thread.
  State state_ = State::kIdle;
  rpc::Reconnector reconnector_;
  absl::Time connecting_since_;
  absl::Time give_up_at_;
  // Why each address failed, in this round.
  std::vector<std::string> failures_;
  // What a broker said in this round, if one answered.
  absl::Status no_leader_;
  std::optional<std::promise<absl::Status>> first_connect_;
  std::map<uint64_t, OpenCall> calls_;
  std::multimap<absl::Time, std::function<void()>> scheduled_;
  rpc::Timer timer_{loop_, [this] { RunDueTasks(); }};

  std::jthread thread_;
};

// The name of one of the broker's methods.
inline std::string BrokerMethod(const std::string& name) { return "encke.v1.Broker." + name; }

}  // namespace encke::client
