#include "broker/jobs/job_outcomes.h"

#include <algorithm>

namespace encke::broker {

constexpr size_t kMaxFailedAttempts = 3;
// Attempts that cannot reach an input take some seconds each, so this many outlast the lease of a
// worker that has hung.
constexpr int kMaxUnreachedInputs = 6;

bool JobOutcomes::WorthRetrying(const JobRecord& record, v1::Failure::Kind kind) const {
  if (kind == v1::Failure::INPUT) {
    const auto kind_of = [](const v1::Decision& decision) { return decision.failure().kind(); };
    return std::ranges::count(record.decisions(), kind, kind_of) < kMaxUnreachedInputs;
  }
  std::vector<FailedAttempt> failed_attempts = record.FailedAttempts();
  // A port that does not build is no fault of the job's, and must not cost it its native devices.
  // Nor is a full disk, which every device of its worker may report in turn, or a tuned
  // configuration.
  const size_t failed = std::ranges::count_if(failed_attempts, [](const FailedAttempt& earlier) {
    return !earlier.disk_full && earlier.variant != FailedAttempt::kTuned &&
           (!earlier.ported || earlier.kind != v1::Failure::BUILD);
  });
  if (kind == v1::Failure::TIMEOUT || failed >= kMaxFailedAttempts) return false;
  if (kind != v1::Failure::BUILD && kind != v1::Failure::LAUNCH) return true;
  // Retry only if another candidate is eligible now, so that the user need not wait for the log.
  const SchedulingClass job_class =
      matchmaker_.ClassOf(record.request(), std::move(failed_attempts));
  return !Eligibility::Of(job_class, matchmaker_.pool()).preferred.empty();
}

v1::Transaction JobOutcomes::EndAttempt(JobRecord& record, AttemptKind kind, v1::Report report,
                                        absl::Time now) const {
  v1::Transaction transaction = record.Close(kind, report, now);
  const v1::Failure::Kind cause = report.failure().kind();
  if (report.has_failure() &&
      (record.any_open() ? cause != v1::Failure::TIMEOUT : WorthRetrying(record, cause))) {
    return transaction;
  }
  if (record.any_open()) {
    const char* why = report.has_failure() ? "the other attempt ran out of time"
                                           : "the other attempt finished first";
    transaction.MergeFrom(record.Close(
        kind == AttemptKind::kPrimary ? AttemptKind::kSpeculative : AttemptKind::kPrimary,
        schema::FailedReport(v1::Failure::RECALLED, why), now));
  }
  recovery_.RecordProducts(record.request(), record.tuple(), report, std::nullopt, now,
                           transaction);
  record.Finish(std::move(report), now, transaction);
  return transaction;
}

v1::Transaction JobOutcomes::Fail(JobRecord record, v1::Failure::Kind cause, const std::string& why,
                                  absl::Time now,
                                  const std::optional<v1::Failure>& root_cause) const {
  v1::Report report = schema::FailedReport(cause, why);
  v1::Transaction transaction;
  if (record.any_open()) {
    for (const AttemptKind kind : kAttemptKinds) {
      if (record.open(kind) != nullptr) transaction.MergeFrom(record.Close(kind, report, now));
    }
  } else if (v1::Decision wait = explainer_.ExplainWait(record, now); wait.chosen().empty()) {
    *wait.mutable_failure() = report.failure();
    record.RecordWait(wait, transaction);
  }
  recovery_.RecordProducts(record.request(), record.tuple(), report, root_cause, now, transaction);
  record.Finish(std::move(report), now, transaction);
  return transaction;
}

}  // namespace encke::broker
