#include "client/internal/direct/job_recorder.h"

#include "base/clock.h"
#include "proto/schema.h"

namespace encke::client {
namespace {

constexpr absl::Duration kFlushAfter = absl::Milliseconds(50);
constexpr absl::Duration kPauseAfterRefusal = absl::Seconds(1);
constexpr size_t kMaxUnansweredRecords = 16384;

}  // namespace

void JobRecorder::Add(const std::shared_ptr<const v1::Job>& common, const v1::Job& job) {
  if (unsent_.empty()) due_ = After(kFlushAfter);
  v1::DirectJobs& batch = unsent_[common];
  if (!batch.has_common()) *batch.mutable_common() = *common;
  v1::DirectJobs::Record& record = *batch.add_records();
  record.set_id(job.id());
  record.set_finished_unix_us(job.finished_unix_us());
  record.set_elapsed_us(job.finished_unix_us() - job.submitted_unix_us());
  record.set_run_seconds(job.times().run());
  if (batch.records_size() == schema::kMaxNamesPerCall) {
    Send(std::move(unsent_.extract(common).mapped()));
  }
}

void JobRecorder::Flush() {
  for (auto& [common, batch] : std::exchange(unsent_, {})) Send(std::move(batch));
  due_ = absl::InfiniteFuture();
}

void JobRecorder::Send(v1::DirectJobs batch) {
  const size_t count = batch.records_size();
  unanswered_ += count;
  // The results have been delivered, so only their records are lost if this fails.
  broker_.Start({.method = "RecordJobs",
                 .request = std::make_shared<v1::DirectJobs>(std::move(batch)),
                 .on_message = [](const std::string&) {},
                 .on_close =
                     [this, count](const absl::Status& status) {
                       const std::lock_guard lock(mutex_);
                       unanswered_ -= count;
                       if (!status.ok()) last_refusal_ = Now();
                       answered_.notify_all();
                     }});
}

bool JobRecorder::is_behind() const { return unanswered_ >= kMaxUnansweredRecords; }

bool JobRecorder::was_refused() const { return Now() < last_refusal_ + kPauseAfterRefusal; }

}  // namespace encke::client
