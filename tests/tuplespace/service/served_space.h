// A service on a Unix socket, and a client that calls it from a thread of its own.
#pragma once

#include <deque>
#include <future>
#include <thread>

#include "absl/synchronization/notification.h"
#include "base/clock.h"
#include "rpc/connection.h"
#include "tests/tuplespace/fixtures.h"
#include "tuplespace/service/service.h"

namespace encke::tuplespace {

class Call {
 public:
  Call(rpc::Connection& connection, const std::string& method) {
    rpc::Stream::Handlers handlers;
    handlers.on_message = [inbox = inbox_](const std::string& bytes) {
      const std::lock_guard lock(inbox->mutex);
      inbox->messages.push_back(bytes);
      inbox->changed.notify_all();
    };
    handlers.on_close = [inbox = inbox_](const absl::Status& status) {
      const std::lock_guard lock(inbox->mutex);
      inbox->status = status;
      inbox->changed.notify_all();
    };
    stream_ = connection.Open("encke.v1.TupleSpace." + method, std::move(handlers));
  }

  rpc::Stream& stream() { return *stream_; }

  // Returns the next message, or else the reason why there is none.
  template <typename Message>
  absl::StatusOr<Message> Next() {
    std::unique_lock lock(inbox_->mutex);
    const auto has_arrived = [this] { return !inbox_->messages.empty() || inbox_->status; };
    if (!inbox_->changed.wait_for(lock, absl::ToChronoSeconds(kTimeout), has_arrived)) {
      return absl::DeadlineExceededError("the service is silent");
    }
    if (inbox_->messages.empty()) {
      return inbox_->status->ok() ? absl::OutOfRangeError("finished") : *inbox_->status;
    }
    Message message;
    EXPECT_TRUE(message.ParseFromString(inbox_->messages.front()));
    inbox_->messages.pop_front();
    return message;
  }

 private:
  struct Inbox {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<std::string> messages;
    std::optional<absl::Status> status;
  };

  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  std::shared_ptr<rpc::Stream> stream_;
};

inline std::string Describe(const v1::Change& change) {
  return absl::StrCat(v1::Change::Kind_Name(change.kind()), " ", change.tuple().key());
}

class ServedSpace : public StoredSpace {
 protected:
  explicit ServedSpace(const ServiceLimits& limits = {}) : limits_(limits) {
    rpc::Methods methods;
    service_.AddMethods(methods);
    server_ = Must(rpc::Server::Start(loop_, {address_}, std::move(methods)));
    loop_.AfterEachTurn([this] { return EndTurn(); });
    server_thread_ = std::thread([this] { loop_.Run(); });
    client_thread_ = std::thread([this] { client_loop_.Run(); });
  }

  ~ServedSpace() override {
    store_->Set(FaultyStore::Mode::kWorking);
    if (!resumed_.HasBeenNotified()) resumed_.Notify();
    client_loop_.Stop();
    loop_.Stop();
    client_thread_.join();
    server_thread_.join();
  }

  Call Open(const std::string& method) { return {connection_, method}; }

  Call Start(const std::string& method, const google::protobuf::Message& request) {
    Call call = Open(method);
    call.stream().Send(request);
    call.stream().Finish(absl::OkStatus());
    return call;
  }

  absl::StatusOr<v1::TransactionReply> Transact(const v1::Transaction& transaction) {
    return Start("Transact", transaction).Next<v1::TransactionReply>();
  }

  absl::StatusOr<uint64_t> Lease(const std::string& request) {
    ENCKE_ASSIGN(const v1::LeaseReply reply,
                 Start("Lease", Proto<v1::LeaseRequest>(request)).Next<v1::LeaseReply>());
    return reply.lease();
  }

  // Runs `task` on the service's thread, where the space may be touched.
  template <typename Task>
  auto OnServer(Task task) {
    const auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>(task);
    loop_.Post([packaged] { (*packaged)(); });
    return packaged->get_future().get();
  }

  // The client reads nothing until ResumeClient.
  void PauseClient() {
    client_loop_.Post([this] {
      paused_.Notify();
      resumed_.WaitForNotificationWithTimeout(kTimeout);
    });
    ASSERT_TRUE(paused_.WaitForNotificationWithTimeout(kTimeout));
  }
  void ResumeClient() { resumed_.Notify(); }

 private:
  // The type "private" is changed only in sessions, and "secret" is closed to all.
  static absl::Status CheckAccess(const v1::Operation& operation, const Requester& requester) {
    const std::string type = operation.out().tuple().type() + operation.in().template_().type();
    if (type == "private" && !requester.in_session)
      return absl::PermissionDeniedError("not yours to change");
    const bool secret = type == "secret" || operation.rd().template_().type() == "secret";
    return secret ? absl::PermissionDeniedError("not yours to see") : absl::OkStatus();
  }

  absl::Time EndTurn() {
    const absl::Time now = Now();
    absl::Time next;
    space_->ExpireLeases(now);
    do {
      for (const Change& change : space_->TakeChanges()) service_.Observe(change);
      next = service_.Advance(now);
    } while (!space_->pending_changes().empty());
    return std::min({next, space_->NextExpiry(), journal_.Pump(now)});
  }

  const ServiceLimits limits_;
  const rpc::Address address_{.path = folder_.path() / "socket"};
  absl::Notification paused_;
  absl::Notification resumed_;
  rpc::Loop loop_;
  Journal journal_{*space_, *store_, loop_,
                   [](const absl::Status& status) { ADD_FAILURE() << status; }};
  Service service_{*space_, journal_, CheckAccess, limits_};
  std::unique_ptr<rpc::Server> server_;
  rpc::Loop client_loop_;
  rpc::Connection connection_{client_loop_, address_};
  std::thread server_thread_;
  std::thread client_thread_;
};

}  // namespace encke::tuplespace
