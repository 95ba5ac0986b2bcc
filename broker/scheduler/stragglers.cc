#include "broker/scheduler/stragglers.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace encke::broker {
namespace {

// A straggler is checked again each time that it has run an eighth longer, within these bounds.
constexpr absl::Duration kLongestCheckInterval = absl::Milliseconds(500);
constexpr absl::Duration kShortestCheckInterval = absl::Milliseconds(1);
// A speculative attempt that is recalled or lost may be followed by another, on another device. If
// the primary attempt was exploratory, the first few follow at once. Otherwise the primary must
// have run kSpeculationBackoff times as long as when the last began, so a long job wastes little.
constexpr size_t kPromptSpeculations = 3;
constexpr int kSpeculationBackoff = 4;
constexpr size_t kMaxSpeculations = 8;

// Whether the device had never run such a job, or was predicted to take longer than another.
bool WasExploratory(const v1::Decision& decision) {
  const v1::Candidate& chosen = decision.candidates(0);
  return !chosen.run().measured() ||
         std::ranges::any_of(decision.candidates(), [&](const v1::Candidate& other) {
           return other.run().measured() && other.predicted_seconds() < chosen.predicted_seconds();
         });
}

}  // namespace

std::vector<v1::Transaction> Stragglers::RecallQueued(absl::Time now) const {
  std::vector<v1::Transaction> transactions;
  for (const auto& [late, device] : matchmaker_.pool().recalls()) {
    if (late.first > now) break;
    const v1::Report report = schema::FailedReport(
        v1::Failure::RECALLED, "the job ahead of it ran far past its prediction");
    for (auto slot = device->queue.rbegin(); slot + 1 != device->queue.rend(); ++slot) {
      JobRecord record = tracker_.table().RecordOf(slot->job);
      const v1::Decision* speculative = record.open(AttemptKind::kSpeculative);
      const bool is_speculative =
          speculative != nullptr && speculative->chosen() == device->description.id();
      transactions.push_back(record.Close(
          is_speculative ? AttemptKind::kSpeculative : AttemptKind::kPrimary, report, now));
    }
  }
  return transactions;
}

absl::Time Stragglers::NextStep() const {
  const DevicePool& pool = matchmaker_.pool();
  absl::Time next = absl::InfiniteFuture();
  for (const Ranking* due : {&pool.recalls(), &pool.speculation_checks()}) {
    if (!due->empty()) next = std::min(next, due->begin()->first.first);
  }
  return next;
}

std::vector<v1::Transaction> Stragglers::Speculate(absl::Time now) {
  DevicePool& pool = matchmaker_.pool();
  while (!pool.speculation_checks().empty() &&
         pool.speculation_checks().begin()->first.first <= now) {
    const std::string& id = pool.speculation_checks().begin()->second->description.id();
    PoolDevice& device = *pool.Find(id);
    pool.DeferSpeculation(device, now + std::clamp((now - device.head_since) / 8,
                                                   kShortestCheckInterval, kLongestCheckInterval));
    JobRecord record = tracker_.table().RecordOf(device.queue.front().job);
    if (record.open(AttemptKind::kPrimary) == nullptr) continue;
    const v1::Decision* speculative = record.open(AttemptKind::kSpeculative);
    // If the speculative attempt straggles too, the job is simply long, and must not keep two
    // devices from other jobs.
    if (speculative != nullptr && speculative->chosen() == id &&
        matchmaker_.backlog().HasJobFor(device)) {
      const v1::Report report = schema::FailedReport(
          v1::Failure::RECALLED, "it was late too, and another job needed its device");
      return {record.Close(AttemptKind::kSpeculative, report, now)};
    }
    if (auto transaction = StartSpeculative(record, device, now)) return {*std::move(transaction)};
  }
  return {};
}

std::optional<v1::Transaction> Stragglers::StartSpeculative(const JobRecord& record,
                                                            const PoolDevice& slow,
                                                            absl::Time now) const {
  const v1::Decision& first = *record.open(AttemptKind::kPrimary);
  JobPlanner::Straggler straggler{.seconds = absl::ToDoubleSeconds(now - slow.head_since),
                                  .exploratory = WasExploratory(first),
                                  .tried = {first.chosen()}};
  absl::Time last_speculation = slow.head_since;
  for (const v1::Decision& decision : record.decisions()) {
    if (!decision.racing()) continue;
    const v1::Failure::Kind end = decision.failure().kind();
    if (end != v1::Failure::RECALLED && end != v1::Failure::WORKER_LOST) return std::nullopt;
    straggler.tried.push_back(decision.chosen());
    last_speculation = absl::FromUnixMicros(decision.decided_unix_us());
  }
  const bool prompt = straggler.exploratory && straggler.tried.size() <= kPromptSpeculations;
  const bool due =
      prompt || now - slow.head_since >= kSpeculationBackoff * (last_speculation - slow.head_since);
  if (!due || straggler.tried.size() > kMaxSpeculations || record.awaits_client())
    return std::nullopt;
  v1::Decision decision =
      matchmaker_.PlaceSpeculative(matchmaker_.ClassOf(record.request(), record.FailedAttempts()),
                                   record.request(), straggler, now);
  tracker_.inputs().Explain(record.request(), decision, now);
  if (decision.chosen().empty()) return std::nullopt;
  decision.set_fallback(absl::StrCat(
      "attempt ", first.attempt().number(), " on ", slow.description.id(), " has taken ",
      FormatSeconds(straggler.seconds), ", and its run was predicted at ",
      FormatSeconds(first.candidates(0).run().seconds()), "; the first result wins"));
  return record.Assign(std::move(decision), catalog_);
}

}  // namespace encke::broker
