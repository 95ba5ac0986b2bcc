// The matchmaker's part that gives a job a second attempt when its first is far too slow.
#include "base/units.h"
#include "broker/scheduler/matchmaker.h"
#include "proto/failure.h"

namespace encke::broker {
namespace {

// A late job looks for another device each time that it has grown an eighth later, or this often.
constexpr absl::Duration kRaceLookEvery = absl::Milliseconds(500);
constexpr absl::Duration kRaceLookAfter = absl::Milliseconds(1);
// A second attempt that is taken back or lost may be followed by another, on another device. A
// gamble gets its first few at once. Otherwise the first attempt must have run for this many times
// as long, so that a job which is simply long wastes little.
constexpr size_t kPromptRaces = 3;
constexpr int kSpeculationBackoff = 4;
constexpr size_t kMaxRaces = 8;

// Whether the device had never run such a job, or was predicted to take longer than another.
bool WasGamble(const v1::Decision& decision) {
  const v1::Candidate& chosen = decision.candidates(0);
  return !chosen.run().measured() ||
         std::ranges::any_of(decision.candidates(), [&](const v1::Candidate& other) {
           return other.run().measured() && other.predicted_seconds() < chosen.predicted_seconds();
         });
}

}  // namespace

// One at a time, since each takes an idle device or frees one.
std::vector<v1::Transaction> Matchmaker::Speculate(absl::Time now) {
  while (!pool_.speculation_checks().empty() &&
         pool_.speculation_checks().begin()->first.first <= now) {
    const std::string& id = pool_.speculation_checks().begin()->second->description.id();
    PoolDevice& device = *pool_.Find(id);
    pool_.DeferSpeculation(
        device, now + std::clamp((now - device.head_since) / 8, kRaceLookAfter, kRaceLookEvery));
    const std::string& key = device.queue.front().job;
    JobRecord record = RecordOf(key);
    if (record.open(AttemptKind::kPrimary) == nullptr) continue;
    const v1::Decision* rival = record.open(AttemptKind::kSpeculative);
    // If that is late too, the job is simply long, and must not keep two devices from others.
    if (rival != nullptr && rival->chosen() == id && backlog_.Wants(device)) {
      v1::Report report;
      *report.mutable_failure() = schema::MakeFailure(
          v1::Failure::RECALLED, "it was late too, and another job needed its device");
      return {record.Close(AttemptKind::kSpeculative, report, now)};
    }
    if (auto transaction = StartSpeculative(record, device, now)) return {*std::move(transaction)};
  }
  return {};
}

std::optional<v1::Transaction> Matchmaker::StartSpeculative(const JobRecord& record,
                                                            const PoolDevice& slow,
                                                            absl::Time now) const {
  const v1::Decision& first = *record.open(AttemptKind::kPrimary);
  Planner::Straggler straggler{.seconds = absl::ToDoubleSeconds(now - slow.head_since),
                               .was_gamble = WasGamble(first),
                               .tried = {first.chosen()}};
  absl::Time last_race = slow.head_since;
  for (const v1::Decision& decision : record.decisions()) {
    if (!decision.racing()) continue;
    const v1::Failure::Kind end = decision.failure().kind();
    if (end != v1::Failure::RECALLED && end != v1::Failure::WORKER_LOST) return std::nullopt;
    straggler.tried.push_back(decision.chosen());
    last_race = absl::FromUnixMicros(decision.decided_unix_us());
  }
  const bool prompt = straggler.was_gamble && straggler.tried.size() <= kPromptRaces;
  const bool due =
      prompt || now - slow.head_since >= kSpeculationBackoff * (last_race - slow.head_since);
  if (!due || straggler.tried.size() > kMaxRaces || AwaitsItsClient(record)) return std::nullopt;
  const SchedulingClass job_class = SchedulingClassOf(record.request(), record.FailedAttempts());
  const Eligibility eligibility = Eligibility::Of(job_class, pool_);
  v1::Decision decision =
      Planner(pool_, catalog_, now)
          .DecideSpeculative(job_class, eligibility, Work::Of(record.request()), straggler);
  ExplainInputs(record.request(), decision, now);
  if (decision.chosen().empty()) return std::nullopt;
  decision.set_fallback(absl::StrCat(
      "attempt ", first.attempt().number(), " on ", slow.description.id(), " has taken ",
      FormatSeconds(straggler.seconds), ", and its run was predicted at ",
      FormatSeconds(first.candidates(0).run().seconds()), "; the first result wins"));
  const std::string& worker = pool_.devices().at(decision.chosen()).description.worker();
  return record.Assign(std::move(decision), worker, catalog_);
}

}  // namespace encke::broker
