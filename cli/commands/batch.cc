#include "cli/commands/batch.h"

#include <atomic>
#include <deque>

#include "absl/strings/str_replace.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "cli/input/signals.h"
#include "cli/output/job_summary.h"
#include "cli/output/progress.h"

namespace encke::cli {
namespace {

constexpr absl::Duration kBatchPollInterval = absl::Milliseconds(100);
constexpr size_t kJobsSavedAtOnce = 64;

// Saves ID.json and ID.OUTPUT.npy for each job, several jobs at a time.
class BatchSaver {
 public:
  BatchSaver(client::Client& pool, std::filesystem::path folder, std::function<bool()> keep_waiting)
      : pool_(pool), folder_(std::move(folder)), keep_waiting_(std::move(keep_waiting)) {}

  absl::Status Save(const v1::Job& job) {
    // The id comes from the broker, and becomes part of a path.
    ENCKE_TRY(CheckName("a job's id", job.id()));
    // The record goes first, since the pool may forget the job once its outputs are fetched.
    ENCKE_TRY(WriteFile(folder_ / (job.id() + ".json"), Dump(JobObject(job))));
    if (job.state() != v1::Job::SUCCEEDED) return absl::OkStatus();
    std::vector<client::Output> outputs;
    for (const v1::Output& output : job.outputs()) {
      // An id may have dots, so a name must not, or two jobs could share a file.
      const std::string name =
          absl::StrReplaceAll(output.name(), {{"%", "%25"}, {"/", "%2F"}, {".", "%2E"}});
      outputs.push_back(client::Output::ToFile(
          output.name(), folder_ / absl::StrCat(job.id(), ".", name, ".npy")));
    }
    ENCKE_ASSIGN(client::Job fetch, pool_.Follow(job.id(), outputs));
    fetches_.push_back(std::move(fetch));
    return AwaitAllBut(kJobsSavedAtOnce);
  }

  absl::Status AwaitAllBut(size_t count) {
    while (fetches_.size() > count) {
      if (!keep_waiting_()) return absl::CancelledError("stopped");
      const client::Job& fetch = fetches_.front();
      fetch.Wait(After(kBatchPollInterval)).IgnoreError();
      if (!fetch.done()) continue;
      ENCKE_TRY(Annotate(fetch.Wait().status(), "job ", fetch.id()));
      fetches_.pop_front();
    }
    return absl::OkStatus();
  }

 private:
  client::Client& pool_;
  const std::filesystem::path folder_;
  const std::function<bool()> keep_waiting_;
  std::deque<client::Job> fetches_;
};

uint64_t EndedJobs(const v1::Batch& batch) {
  return batch.succeeded() + batch.failed() + batch.cancelled();
}

// Returns CANCELLED if `keep_waiting` returns false before the batch has ended. `saver` may be
// null.
absl::StatusOr<v1::Batch> AwaitBatch(client::Client& pool, const std::string& name,
                                     BatchSaver* saver, const std::function<bool()>& keep_waiting) {
  ProgressBar bar;
  client::BatchPage page{.caught_up = true};
  for (uint64_t saved = 0; keep_waiting();) {
    if (saver == nullptr) {
      ENCKE_ASSIGN(page.counts, pool.GetBatch(name));
    } else {
      ENCKE_ASSIGN(page, pool.ReadBatch(name, page.token));
    }
    const uint64_t ended = EndedJobs(page.counts);
    const auto show = [&](uint64_t done) {
      bar.ShowJobs(std::min(done, ended), ended + page.counts.unfinished(), page.counts.failed());
    };
    for (const v1::Job& job : page.jobs) {
      ENCKE_TRY(saver->Save(job));
      show(++saved);
    }
    if (!page.caught_up) continue;
    if (saver != nullptr) ENCKE_TRY(saver->AwaitAllBut(0));
    if (page.counts.unfinished() == 0) return page.counts;
    show(ended);
    PauseFor(kBatchPollInterval);
  }
  return absl::CancelledError("stopped");
}

Outcome ListBatches(const CommonFlags& common) {
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const std::vector<v1::Batch> batches, pool.ListBatches());
  if (common.json) return PrintResult(Dump({{"batches", ListOf(batches, BatchObject)}}));
  std::vector<Row> rows = {{"BATCH", "UNFINISHED", "SUCCEEDED", "FAILED", "CANCELLED"}};
  for (const v1::Batch& batch : batches) {
    rows.push_back({batch.name(), absl::StrCat(batch.unfinished()), absl::StrCat(batch.succeeded()),
                    absl::StrCat(batch.failed()), absl::StrCat(batch.cancelled())});
  }
  return PrintResult(batches.empty() ? "No batches.\n" : FormatTable(rows));
}

Outcome RetryBatch(const CommonFlags& common, const std::string& name) {
  return ChangeBatch(common, name, v1::ChangeBatchRequest::RETRY);
}

}  // namespace

Outcome ChangeBatch(const CommonFlags& common, const std::string& name,
                    v1::ChangeBatchRequest::Action action) {
  ENCKE_TRY(CheckName("--batch", name));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const uint64_t jobs, pool.ChangeBatch(name, action));
  if (common.json) return PrintResult(Dump({{"batch", name}, {"jobs", jobs}}));
  const char* verb = action == v1::ChangeBatchRequest::CANCEL  ? "Cancelled "
                     : action == v1::ChangeBatchRequest::RETRY ? "Retrying "
                                                               : "Forgot ";
  return PrintResult(absl::StrCat(verb, Counted(jobs, "job"), " of batch ", name, "\n"));
}

Outcome WaitForBatch(const CommonFlags& common, const std::string& name, const OptionalText& folder,
                     absl::Duration timeout) {
  ENCKE_TRY(CheckName("--batch", name));
  Interrupts interrupts;
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_TRY(pool.GetBatch(name).status());
  // An interrupt is caught so that partly written files are removed.
  std::atomic<bool> interrupted = false;
  const auto stop = interrupts.Intercept([&] { interrupted = true; });
  const auto keep_waiting = [&, deadline = After(timeout)] {
    return !interrupted && Now() < deadline;
  };
  std::optional<BatchSaver> saver;
  if (folder) {
    std::error_code error;
    std::filesystem::create_directories(*folder, error);
    if (error) return Invalid("cannot make the --out-dir '", *folder, "': ", error.message());
    saver.emplace(pool, *folder, keep_waiting);
  }
  const absl::StatusOr<v1::Batch> batch =
      AwaitBatch(pool, name, saver ? &*saver : nullptr, keep_waiting);
  if (absl::IsCancelled(batch.status())) {
    return absl::CancelledError(
        absl::StrCat("stopped waiting for batch ", name, ", which goes on"));
  }
  ENCKE_TRY(batch.status());
  Print(common.json ? Dump(BatchObject(*batch))
                    : absl::StrCat("Batch ", name, ": ", BatchSummary(*batch), "\n"));
  if (batch->succeeded() == EndedJobs(*batch)) return ExitStatus::kDone;
  PrintStderr(absl::StrCat("See why with `encke jobs --batch ", name,
                           " --state failed,cancelled`, and run ",
                           "them again with `encke retry --batch ", name, "`\n"));
  return ExitStatus::kFailed;
}

void AddBatchCommands(Syntax& program) {
  program.Command("batches", "List your batches", ListBatches);
  auto& name = program.NewFlags<std::string>();
  program.Command("retry", "Run a batch's failed and cancelled jobs again", RetryBatch, name)
      .Value("--batch", "NAME", name, "The batch")
      ->required();
}

}  // namespace encke::cli
