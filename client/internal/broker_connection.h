// The client's connection to the pool. It reconnects to whichever broker answers.
#pragma once

#include <atomic>
#include <future>
#include <map>
#include <optional>
#include <thread>

#include "base/status.h"
#include "encke/v1/broker.pb.h"
#include "rpc/reconnector.h"

namespace encke::client {

// Thread-safe. Every callback runs on the connection's own thread, and none after destruction.
class BrokerConnection {
 public:
  struct Observer {
    // `run` is a new Run stream, and `reached` is where the broker was reached.
    std::function<void(std::shared_ptr<rpc::Stream> run, const v1::BrokerDescription& broker,
                       const rpc::Address& reached)>
        on_connected;
    std::function<void(const std::string& events)> on_events;
    // After this, the connection is idle until the next call or ReconnectIfIdle.
    std::function<void(const absl::Status&)> on_give_up;
  };

  struct Call {
    std::string method;
    std::string service = "Broker";
    std::shared_ptr<const google::protobuf::Message> request;
    absl::Duration timeout = absl::Minutes(2);
    // An idempotent call is retried if the broker is lost.
    bool idempotent = true;
    std::function<void(const std::string&)> on_message;
    std::function<void(const absl::Status&)> on_close;
  };

  BrokerConnection(rpc::BrokerList brokers, absl::Duration reconnect_timeout, Observer observer);
  ~BrokerConnection();

  // Tries each address once, or for a few seconds while a cluster has no leader.
  absl::Status Connect();
  void ReconnectIfIdle();
  void RunAfter(absl::Duration delay, std::function<void()> task);

  // Makes the call as soon as there is a broker. Returns a number for Cancel.
  uint64_t Start(Call call);
  void Cancel(uint64_t number);

  // Makes the call and waits for its one reply.
  template <typename Reply, typename Message>
  absl::StatusOr<Reply> Invoke(Call call, Message request) {
    call.request = std::make_shared<Message>(std::move(request));
    Reply reply;
    ENCKE_TRY(AwaitReply(std::move(call), reply));
    return reply;
  }

  // Calls a paginated method until its last page, and joins the `items` of all the pages.
  template <typename Message, typename Page, typename Item>
  absl::StatusOr<std::vector<Item>> ListAll(
      const char* method, google::protobuf::RepeatedPtrField<Item>* (Page::*items)(),
      Message request = {}) {
    std::vector<Item> all;
    do {
      ENCKE_ASSIGN(Page page, Invoke<Page>({method}, request));
      request.set_page_token(page.next_page_token());
      for (Item& item : *(page.*items)()) all.push_back(std::move(item));
    } while (!request.page_token().empty());
    return all;
  }

 private:
  struct OpenCall {
    Call call;
    // Null while the call waits for a broker.
    std::shared_ptr<rpc::Stream> stream;
    std::optional<absl::Time> first_lost;
  };
  enum class State { kIdle, kConnecting, kConnected };

  absl::Status AwaitReply(Call call, google::protobuf::Message& reply);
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
  // In this pass over the addresses: why each failed, and the error of any that had no leader.
  std::vector<std::string> failures_;
  absl::Status no_leader_;
  std::optional<std::promise<absl::Status>> first_connect_;
  std::map<uint64_t, OpenCall> calls_;
  std::multimap<absl::Time, std::function<void()>> scheduled_;
  rpc::Timer timer_{loop_, [this] { RunDueTasks(); }};

  std::jthread thread_;
};

}  // namespace encke::client
