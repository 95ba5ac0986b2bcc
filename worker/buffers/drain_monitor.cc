#include "worker/buffers/drain_monitor.h"

#include "base/log.h"
#include "encke/v1/broker.pb.h"
#include "proto/schema.h"

namespace encke::worker {
namespace {

constexpr absl::Duration kDrainCheckEvery = absl::Milliseconds(50);
constexpr absl::Duration kBrokerIsAwayAfter = absl::Seconds(1);
constexpr absl::Duration kClientIsSlowAfter = absl::Seconds(2);

}  // namespace

DrainMonitor::DrainMonitor(rpc::Loop& loop, const Options& options, const TaskContext& context,
                           std::function<void()> leave)
    : options_(options),
      context_(context),
      leave_(std::move(leave)),
      timer_(loop, [this] { Check(); }) {
  timer_.Set(Now());
}

void DrainMonitor::Check() {
  const bool idle = context_.assignments.running() == 0 && context_.memory.offered() == 0 &&
                    !context_.cache.IsBeingRead();
  const bool joined = context_.session.broker().has_value();
  if (joined) last_joined_ = Now();
  if (!idle) last_busy_ = Now();
  // A short job may have begun and ended since the last check.
  const uint64_t published = context_.copies.published();
  if (std::exchange(published_, published) != published || !idle || !joined) {
    ++round_;
    asking_ = confirmed_ = false;
  }
  // Once a whole lease has passed, the broker would refuse any reports that are still unsent.
  const bool nothing_to_lose =
      context_.copies.empty() &&
      ((!joined && context_.assignments.unreported() == 0) || Now() - last_busy_ > options_.lease);
  if (idle && (confirmed_ || nothing_to_lose)) return leave_();
  if (idle && joined && !asking_) AskBroker();
  if (context_.assignments.running() > 0 || context_.memory.offered() == 0) {
    last_working_ = Now();
  } else if (Now() - last_working_ > kClientIsSlowAfter) {
    LogOnce("it keeps outputs for up to a minute, for a client that has not fetched them");
  }
  if (Now() - last_joined_ > kBrokerIsAwayAfter && !context_.copies.empty()) WaitWithoutBroker();
  timer_.Set(After(kDrainCheckEvery));
}

void DrainMonitor::Transact(v1::Transaction request,
                            std::function<void(const v1::TransactionReply&)> then) {
  context_.session.Transact(std::move(request),
                            [this, round = round_, then = std::move(then)](const auto& event) {
                              if (round != round_) return;
                              if (event.has_reply()) return then(event.reply());
                              asking_ = false;
                            });
}

// An empty transaction is a barrier: the broker answers once it has acted on and stored all that
// this worker has written. The answer also follows every assignment made before the drain began.
void DrainMonitor::AskBroker() {
  asking_ = true;
  Transact({}, [this](const auto&) {
    v1::Transaction read;
    schema::AddRead(read, schema::kEvacuation, options_.name).set_optional(true);
    schema::AddRead(read, schema::kBroker, schema::kLeaderKey);
    Transact(std::move(read), std::bind_front(&DrainMonitor::OnAnswer, this));
  });
}

void DrainMonitor::OnAnswer(const v1::TransactionReply& answer) {
  const auto& results = answer.results();
  asking_ = results.size() == 2 && results[0].tuples().empty();
  if (results.size() != 2) return;
  const auto pool = schema::Body<v1::BrokerDescription>(results[1].tuples(0));
  pool_ids_.assign(pool.pool_ids().begin(), pool.pool_ids().end());
  // The record of where the buffers went must outlast a crash of the broker.
  if (asking_) return Transact({}, [this](const auto&) { confirmed_ = true; });
  const std::string obstacle = schema::Body<v1::Evacuation>(results[0].tuples(0)).obstacle();
  if (obstacle.empty()) return;
  LogOnce(absl::StrCat("it has the only copy of a buffer, and stays until that is saved: ",
                       obstacle, ". Make room, start another worker or drop the buffer"));
}

void DrainMonitor::WaitWithoutBroker() {
  const std::string line =
      "it may have the only copy of a buffer, and stays until a broker has saved that";
  // Save the buffers, in case the worker is killed while it waits.
  if (line != last_logged_) context_.copies.WriteToDisk([](const std::string&) { return true; });
  LogOnce(line);
}

void DrainMonitor::LogOnce(const std::string& line) {
  if (std::exchange(last_logged_, line) != line) Log(line, "; signal again to stop at once");
}

}  // namespace encke::worker
