// `encke wait` waits for a job or a batch that was submitted earlier, and saves its outputs.
#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "base/ids.h"
#include "cli/commands/batch.h"
#include "cli/commands/common.h"
#include "cli/input/job_selection.h"
#include "cli/input/request_flags.h"
#include "cli/input/signals.h"
#include "cli/output/job_summary.h"

namespace encke::cli {
namespace {

struct WaitFlags {
  std::string id;
  OptionalText batch;
  OptionalText folder;
  Words outputs;
  OptionalText timeout;
};

// Returns CANCELLED if `keep_waiting` returns false before the job has ended.
absl::StatusOr<v1::Job> Await(client::Client& pool, const std::string& id,
                              const std::vector<client::Output>& outputs,
                              const std::function<bool()>& keep_waiting) {
  ENCKE_ASSIGN(const client::Job job, pool.Follow(id, outputs));
  do {
    job.Wait(After(absl::Milliseconds(50))).IgnoreError();
  } while (!job.done() && keep_waiting());
  if (!job.done()) return absl::CancelledError("stopped");
  ENCKE_ASSIGN(client::Result result, job.Wait());
  return std::move(result.job);
}

// An output that the job keeps in the pool, and does not return, is fetched as a pool buffer.
absl::StatusOr<v1::Job> AwaitAndSave(client::Client& pool, const std::string& id,
                                     std::vector<client::Output> outputs,
                                     const std::function<bool()>& keep_waiting) {
  ENCKE_ASSIGN(v1::Job job, pool.GetJob(id));
  if (job.kept().empty()) return Await(pool, id, outputs, keep_waiting);
  ENCKE_ASSIGN(job, Await(pool, id, {}, keep_waiting));
  if (job.state() != v1::Job::SUCCEEDED) return job;
  const auto is_only_kept = [&](const client::Output& output) {
    return std::ranges::count(job.kept(), output.name, &v1::Output::name) > 0 &&
           std::ranges::count(job.outputs(), output.name, &v1::Output::name) == 0;
  };
  std::vector<client::Output> kept;
  std::ranges::copy_if(outputs, std::back_inserter(kept), is_only_kept);
  std::erase_if(outputs, is_only_kept);
  if (!outputs.empty()) ENCKE_TRY(Await(pool, id, outputs, keep_waiting).status());
  for (const client::Output& output : kept) {
    ENCKE_TRY(pool.Save(client::Buffer(id + ":" + output.name),
                        std::get<std::filesystem::path>(output.destination), std::nullopt,
                        {.on_progress = [&](uint64_t, uint64_t) { return keep_waiting(); }})
                  .status());
  }
  return job;
}

Outcome WaitForJob(const CommonFlags& common, const WaitFlags& flags) {
  absl::Duration timeout = absl::InfiniteDuration();
  ENCKE_TRY(SetIfGiven(timeout, DurationFlag, "--timeout", flags.timeout));
  if (flags.id.empty() != flags.batch.has_value())
    return Invalid("give a job's id, or --batch; see `encke wait --help`");
  if (flags.batch ? !flags.outputs.empty() : flags.folder.has_value()) {
    return Invalid("--out goes with a job's id, and --out-dir with --batch");
  }
  if (flags.batch) return WaitForBatch(common, *flags.batch, flags.folder, timeout);
  ENCKE_TRY(CheckName("a job's id", flags.id));
  ENCKE_ASSIGN(const auto outputs, OutputsFrom(flags.outputs));
  Interrupts interrupts;
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const std::string id, ResolveId(pool, flags.id));
  // An interrupt is caught so that partly written files are removed.
  std::atomic<bool> interrupted = false;
  const auto stop = interrupts.Intercept([&] { interrupted = true; });
  const absl::Time deadline = After(timeout);
  const absl::StatusOr<v1::Job> job =
      AwaitAndSave(pool, id, outputs, [&] { return !interrupted && Now() < deadline; });
  if (absl::IsCancelled(job.status())) {
    return absl::CancelledError(absl::StrCat("stopped waiting for job ", id, ", which goes on"));
  }
  ENCKE_TRY(job.status());
  return ReportEnd(*job, common.json);
}

}  // namespace

void AddWaitCommand(Syntax& program) {
  auto& flags = program.NewFlags<WaitFlags>();
  Syntax wait = program.Command("wait", "Wait for a job or a batch, and fetch its outputs",
                                WaitForJob, flags);
  wait.Value("id", "ID", flags.id, kJobHelp);
  wait.Values("--out", "NAME=FILE", flags.outputs, "Save a buffer, as .npy or raw bytes");
  wait.Value("--batch", "NAME", flags.batch, "Wait for all the jobs of this batch");
  wait.Value("--out-dir", "DIR", flags.folder, "Save ID.json and ID.NAME.npy for each, as it ends");
  wait.Value("--timeout", "DURATION", flags.timeout, "Stop waiting; the job goes on");
}

}  // namespace encke::cli
