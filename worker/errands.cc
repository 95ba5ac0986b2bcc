#include "worker/errands.h"

#include <chrono>
#include <future>

#include "base/status.h"
#include "proto/schema.h"
#include "rpc/status.h"

namespace encke::worker {
namespace {

// How long a job keeps its device while there is no broker.
constexpr absl::Duration kBrokerPatience = absl::Minutes(10);
constexpr absl::Duration kReplyLimit = absl::Minutes(1);
constexpr int kTriesPerVisit = 3;

absl::Status Persist(const Session& session, Task& task,
                     const std::function<absl::Status(const Session::Broker&)>& attempt) {
  const absl::Time deadline = After(kBrokerPatience);
  std::optional<Session::Broker> broker;
  uint64_t last_visit = 0;
  int tries = 0;
  while (true) {
    ENCKE_TRY(
        Annotate(task.Await([&] { return (broker = session.broker()).has_value(); }, deadline),
                 "waiting for the broker"));
    if (broker->visit != std::exchange(last_visit, broker->visit)) tries = 0;
    absl::Status status = attempt(*broker);
    if (!absl::IsUnavailable(status) || ++tries == kTriesPerVisit) return status;
    // Time for the session to notice, if the broker has died.
    const auto rejoined = [&] { return session.broker().value_or(*broker).visit != last_visit; };
    task.Await(rejoined, After(absl::Seconds(1))).IgnoreError();
  }
}

}  // namespace

absl::StatusOr<v1::Program> FetchProgram(Session& session, const std::shared_ptr<Task>& task) {
  v1::Kernel kernel;
  const auto fetch = [&](const Session::Broker&) -> absl::Status {
    v1::Transaction read;
    schema::AddRead(read, schema::kKernel, task->assignment.request().kernel());
    const auto promise = std::make_shared<std::promise<v1::SessionEvent>>();
    std::future<v1::SessionEvent> future = promise->get_future();
    session.Transact(std::move(read), [promise, task](const v1::SessionEvent& event) {
      promise->set_value(event);
      task->Wake();
    });
    ENCKE_TRY(task->Await(
        [&] { return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready; },
        After(kReplyLimit)));
    const v1::SessionEvent event = future.get();
    ENCKE_TRY(rpc::FromRefusal(event.refusal()));
    for (const v1::Tuples& result : event.reply().results()) {
      for (const v1::Tuple& tuple : result.tuples()) kernel = schema::Body<v1::Kernel>(tuple);
    }
    return absl::OkStatus();
  };
  ENCKE_TRY(Persist(session, *task, fetch));
  return std::move(*kernel.mutable_reading()->mutable_program());
}

absl::Status WithBrokerStore(const Session& session, Task& task, bool tcp_only,
                             const std::function<absl::Status(transport::Peer&)>& use) {
  return Persist(session, task, [&](const Session::Broker& broker) -> absl::Status {
    ENCKE_ASSIGN(transport::Peer peer,
                 transport::Peer::Connect(broker.store,
                                          {.default_host = broker.host, .tcp_only = tcp_only}));
    const auto on_recall = task.OnRecall([&] { peer.Interrupt(); });
    return use(peer);
  });
}

}  // namespace encke::worker
