#include "worker/buffers/task_context.h"

#include <chrono>
#include <future>

#include "base/log.h"
#include "base/status.h"
#include "proto/schema.h"
#include "rpc/status.h"
#include "transport/paths.h"

namespace encke::worker {
namespace {

// How long a job keeps its device while there is no broker.
constexpr absl::Duration kBrokerTimeout = absl::Minutes(10);
constexpr absl::Duration kReplyTimeout = absl::Minutes(1);
constexpr int kTriesPerJoin = 3;

absl::Status RetryWithBroker(
    const TaskContext& context, Task& task,
    const std::function<absl::Status(const BrokerSession::Broker&)>& attempt) {
  const BrokerSession& session = context.session;
  const absl::Time deadline = After(kBrokerTimeout);
  std::optional<BrokerSession::Broker> broker;
  uint64_t last_join_count = 0;
  int tries = 0;
  bool logged = false;
  while (true) {
    const auto joined = [&] { return (broker = session.broker()).has_value(); };
    ENCKE_TRY(Annotate(context.notifier.Await(task, joined, deadline), "waiting for the broker"));
    if (broker->join_count != std::exchange(last_join_count, broker->join_count)) tries = 0;
    absl::Status status = attempt(*broker);
    if (status.ok() || task.recalled()) return status;
    // A job must not fail because the broker's disk is full for a while.
    const bool store_refuses = transport::IsPostponed(status) || absl::IsResourceExhausted(status);
    // The broker may know a better place for the buffer by now.
    const auto* move = std::get_if<v1::MoveAssignment>(&task.assignment);
    if (store_refuses && move != nullptr && move->move().kind() == v1::Move::EXPORT) return status;
    if (store_refuses && !std::exchange(logged, true))
      Log(task.key, " waits for the broker's store: ", status.message());
    const bool temporary = store_refuses || broker->store_replaced.stop_requested();
    if (temporary ? Now() > deadline : !absl::IsUnavailable(status) || ++tries == kTriesPerJoin) {
      return status;
    }
    // If the broker has died, give the session time to notice.
    const auto rejoined = [&] {
      return session.broker().value_or(*broker).join_count != last_join_count;
    };
    context.notifier.Await(task, rejoined, After(absl::Seconds(1))).IgnoreError();
  }
}

}  // namespace

absl::StatusOr<v1::Kernel> TaskContext::FetchKernel(const std::shared_ptr<Task>& task,
                                                    const std::string& kernel) const {
  v1::Kernel found;
  const auto fetch = [&](const BrokerSession::Broker&) -> absl::Status {
    v1::Transaction read;
    schema::AddRead(read, schema::kKernel, kernel);
    const auto promise = std::make_shared<std::promise<v1::SessionEvent>>();
    std::future<v1::SessionEvent> future = promise->get_future();
    session.Transact(std::move(read), [promise, task](const v1::SessionEvent& event) {
      promise->set_value(event);
      task->Wake();
    });
    ENCKE_TRY(task->Await(
        [&] { return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready; },
        After(kReplyTimeout)));
    const v1::SessionEvent event = future.get();
    ENCKE_TRY(rpc::FromRefusal(event.refusal()));
    for (const v1::Tuples& result : event.reply().results()) {
      for (const v1::Tuple& tuple : result.tuples()) found = schema::Body<v1::Kernel>(tuple);
    }
    return absl::OkStatus();
  };
  ENCKE_TRY(RetryWithBroker(*this, *task, fetch));
  return found;
}

absl::StatusOr<v1::Traffic> TaskContext::WithBrokerStore(
    Task& task, const std::function<absl::Status(transport::Peer&)>& use) const {
  v1::Traffic traffic;
  ENCKE_TRY(RetryWithBroker(*this, task, [&](const BrokerSession::Broker& broker) {
    transport::TransferClient transfers(
        peers, transport::WithBroker(peer_options, broker.reached, broker.store));
    const auto on_recall = task.OnRecall([&] { transfers.Interrupt(); });
    const std::stop_callback on_replaced(broker.store_replaced, [&] { transfers.Interrupt(); });
    v1::Endpoint store = broker.store;
    const auto add_grants = [&](const auto& assignment) {
      if constexpr (requires { assignment.store_grants(); }) {
        *store.mutable_grants() = assignment.store_grants();
      }
    };
    std::visit(add_grants, task.assignment);
    absl::Status status = transfers.WithPeer(store, use);
    traffic = transfers.TakeTraffic();
    return status;
  }));
  return traffic;
}

void TaskContext::WriteTransfer(const std::string& key, const v1::Transfer& transfer) const {
  const std::shared_ptr<const Task> task = assignments.Find(key);
  if (task == nullptr) return;
  // Write only while the assignment exists, since the broker removes the two tuples together.
  v1::Transaction transaction = task->WhileAssigned();
  schema::AddPut(transaction, schema::kTransfer, key, transfer).set_lease(task->lease);
  session.Write(std::move(transaction));
}

transport::PeerOptions TaskContext::CurrentPeerOptions() const {
  const BrokerSession::Broker broker = session.last_broker();
  return transport::WithBroker(peer_options, broker.reached, broker.store);
}

}  // namespace encke::worker
