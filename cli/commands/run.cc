#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/input/connect.h"
#include "cli/input/flag_values.h"
#include "cli/input/job_ids.h"
#include "cli/input/request_flags.h"
#include "cli/input/signals.h"
#include "cli/input/variant_file.h"
#include "cli/output/job_summary.h"
#include "cli/output/json.h"

namespace encke::cli {
namespace {

// Standard output has only what the kernel printed, so that it can be piped.
ExitStatus ReportEnd(const v1::Job& job, const CommonFlags& flags) {
  const bool succeeded = job.state() == v1::Job::SUCCEEDED;
  Print(flags.json ? JobJson(job) : job.printed());
  const bool mid_line = !flags.json && !job.printed().empty() && job.printed().back() != '\n';
  if (mid_line) Remark("\n");
  if (!flags.json || !succeeded) Remark(JobSummary(job));
  return succeeded ? ExitStatus::kDone : ExitStatus::kFailed;
}

ExitStatus ReportDetached(const v1::Job& job, const Flags& flags) {
  Print(flags.common.json ? JobJson(job) : job.id() + "\n");
  if (!job.blocked().empty()) Remark("Waiting for a device: " + job.blocked() + "\n");
  if (!flags.run.outputs.empty()) {
    Remark(absl::StrCat("To save the outputs: encke wait ", job.id(), " --out ",
                        absl::StrJoin(flags.run.outputs, " --out "), "\n"));
  }
  // The id may be that of a job that has ended already.
  if (!job.has_failure()) return ExitStatus::kDone;
  Remark(JobSummary(job));
  return ExitStatus::kFailed;
}

// Source that does not compile fails in the same form, whether or not it got as far as a device.
Outcome ReportRefusal(const absl::Status& status, const Flags& flags) {
  if (!absl::IsAborted(status) || !flags.common.json) return status;
  v1::Job job;
  job.set_id(flags.run.id.value_or(""));
  job.set_state(v1::Job::FAILED);
  job.mutable_failure()->set_kind(v1::Failure::BUILD);
  job.mutable_failure()->set_message(std::string(status.message()));
  Remark(absl::StrCat("encke: ", status.message(), "\n"));
  Print(JobJson(job));
  return ExitStatus::kFailed;
}

ExitStatus ReportExplanation(const v1::Explanation& explanation, const CommonFlags& flags) {
  Print(flags.json ? ExplanationJson(explanation) : ExplanationText(explanation));
  return ExitStatus::kDone;
}

absl::Status AddVariant(client::Client& pool, const std::string& path, const RunFlags& job,
                        const v1::Signature& own, client::Request& request) {
  Words arguments;
  for (const v1::Parameter& parameter : own.parameters()) arguments.push_back(parameter.name());
  ENCKE_ASSIGN(const VariantFile file, VariantFile::Read(path, job, arguments));
  ENCKE_ASSIGN(const client::KernelOptions options, KernelOptionsFrom(file.flags));
  absl::StatusOr<client::Kernel> kernel = pool.Load(options);
  // Among several kernels, the one that is meant has the name of the job's.
  if (options.name.empty() && (!kernel.ok() || kernel->source().files().empty())) {
    client::KernelOptions named = options;
    named.name = own.name();
    if (auto namesake = pool.Load(named); namesake.ok()) kernel = std::move(namesake);
  }
  ENCKE_TRY(kernel.status());
  ENCKE_ASSIGN(client::Request variant, RequestFrom(file.flags, *std::move(kernel)));
  request.Variant(file.name, std::move(variant));
  return absl::OkStatus();
}

// An interrupt cancels the job, even one that comes while the job is being submitted.
absl::StatusOr<client::Result> RunUnlessInterrupted(client::Client& pool,
                                                    const client::Request& request,
                                                    Interrupts& interrupts) {
  std::mutex mutex;
  bool interrupted = false;
  std::unique_ptr<client::Job> job;
  const auto cancel = interrupts.Intercept([&] {
    Remark("Cancelling; interrupt again to leave at once\n");
    const std::lock_guard lock(mutex);
    interrupted = true;
    if (job) job->Cancel();
  });
  ENCKE_ASSIGN(client::Job submitted, pool.Submit(request));
  {
    const std::lock_guard lock(mutex);
    job = std::make_unique<client::Job>(std::move(submitted));
    if (interrupted) job->Cancel();
  }
  return job->Wait();
}

Outcome SubmitAndReport(client::Client& pool, const Flags& flags, Interrupts& interrupts) {
  ENCKE_ASSIGN(const client::KernelOptions options, KernelOptionsFrom(flags.run));
  ENCKE_ASSIGN(const client::Kernel kernel, pool.Load(options));
  ENCKE_ASSIGN(client::Request request, RequestFrom(flags.run, kernel));
  for (const std::string& path : flags.run.variants) {
    ENCKE_TRY(Annotate(AddVariant(pool, path, flags.run, kernel.prepared().signature(), request),
                       "--variant ", path));
  }
  if (flags.run.dry_run) {
    ENCKE_ASSIGN(v1::Explanation explanation, pool.DryRun(request));
    explanation.clear_job();
    return ReportExplanation(explanation, flags.common);
  }
  request.OnBlocked([](const std::string& why) { Remark("Waiting for a device: " + why + "\n"); });
  ENCKE_ASSIGN(const client::Result result, RunUnlessInterrupted(pool, request, interrupts));
  return flags.run.detach ? ReportDetached(result.job, flags) : ReportEnd(result.job, flags.common);
}

absl::StatusOr<v1::Job> Await(client::Client& pool, const std::string& id,
                              const std::vector<client::Output>& outputs,
                              const std::function<bool()>& go_on) {
  ENCKE_ASSIGN(const client::Job job, pool.Follow(id, outputs));
  do {
    job.Wait(After(absl::Milliseconds(50))).IgnoreError();
  } while (!job.done() && go_on());
  if (!job.done()) return absl::CancelledError("stopped");
  ENCKE_ASSIGN(client::Result result, job.Wait());
  return std::move(result.job);
}

// What the job keeps in the pool, and does not return, is fetched from there.
absl::StatusOr<v1::Job> AwaitAndSave(client::Client& pool, const std::string& id,
                                     std::vector<client::Output> outputs,
                                     const std::function<bool()>& go_on) {
  ENCKE_ASSIGN(v1::Job job, pool.GetJob(id));
  if (job.kept().empty()) return Await(pool, id, outputs, go_on);
  ENCKE_ASSIGN(job, Await(pool, id, {}, go_on));
  if (job.state() != v1::Job::SUCCEEDED) return job;
  const auto is_only_kept = [&](const client::Output& output) {
    return std::ranges::count(job.kept(), output.name, &v1::Output::name) > 0 &&
           std::ranges::count(job.outputs(), output.name, &v1::Output::name) == 0;
  };
  std::vector<client::Output> kept;
  std::ranges::copy_if(outputs, std::back_inserter(kept), is_only_kept);
  std::erase_if(outputs, is_only_kept);
  if (!outputs.empty()) ENCKE_TRY(Await(pool, id, outputs, go_on).status());
  for (const client::Output& output : kept) {
    ENCKE_TRY(pool.Save(client::Buffer(id + ":" + output.name),
                        std::get<std::filesystem::path>(output.destination), std::nullopt,
                        {.on_progress = [&](uint64_t, uint64_t) { return go_on(); }})
                  .status());
  }
  return job;
}

absl::StatusOr<Words> AllEndedJobs(client::Client& pool) {
  ENCKE_ASSIGN(const std::vector<v1::Job> jobs, pool.ListJobs());
  Words ids;
  for (const v1::Job& job : jobs) {
    if (job.finished_unix_us() != 0) ids.push_back(job.id());
  }
  return ids;
}

// So that a mistake in one of them forgets none.
absl::StatusOr<Words> CheckedEndedJobs(client::Client& pool, const Words& typed) {
  Words ids;
  for (const std::string& word : typed) {
    ENCKE_ASSIGN(ids.emplace_back(), WholeJobId(pool, word));
    ENCKE_ASSIGN(const v1::Job job, pool.GetJob(ids.back()));
    if (job.finished_unix_us() != 0) continue;
    return Invalid("job ", job.id(), " has not ended; wait for it, or cancel it first");
  }
  return ids;
}

}  // namespace

Outcome RunJob(const Flags& flags) {
  Interrupts interrupts;
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  const Outcome outcome = SubmitAndReport(pool, flags, interrupts);
  return outcome.ok() ? outcome : ReportRefusal(outcome.status(), flags);
}

Outcome WaitForJob(const Flags& flags) {
  ENCKE_TRY(CheckName("a job's id", flags.wait.id));
  ENCKE_ASSIGN(const auto outputs, OutputsFrom(flags.wait.outputs));
  absl::Duration timeout = absl::InfiniteDuration();
  if (flags.wait.timeout) {
    ENCKE_ASSIGN(timeout, DurationFlag("--timeout", *flags.wait.timeout));
  }
  Interrupts interrupts;
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const std::string id, WholeJobId(pool, flags.wait.id));
  // Stopping in good order, unlike dying, removes the files that have been begun.
  std::atomic<bool> interrupted = false;
  const auto stop = interrupts.Intercept([&] { interrupted = true; });
  const absl::Time deadline = After(timeout);
  const absl::StatusOr<v1::Job> job =
      AwaitAndSave(pool, id, outputs, [&] { return !interrupted && Now() < deadline; });
  if (absl::IsCancelled(job.status())) {
    return absl::CancelledError(absl::StrCat("stopped waiting for job ", id, ", which goes on"));
  }
  ENCKE_TRY(job.status());
  return ReportEnd(*job, flags.common);
}

Outcome CancelJob(const Flags& flags) {
  ENCKE_TRY(CheckName("a job's id", flags.subject));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const std::string id, WholeJobId(pool, flags.subject));
  ENCKE_ASSIGN(const v1::Job job, pool.Cancel(id));
  Print(flags.common.json ? JobJson(job) : JobSummary(job));
  if (job.state() != v1::Job::CANCELLED) Remark("It had ended already.\n");
  return ExitStatus::kDone;
}

Outcome ForgetJobs(const Flags& flags) {
  if (flags.forget.ids.empty() != flags.forget.all) return Invalid("give the jobs' ids, or --all");
  for (const std::string& id : flags.forget.ids) ENCKE_TRY(CheckName("a job's id", id));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const Words ids,
               flags.forget.all ? AllEndedJobs(pool) : CheckedEndedJobs(pool, flags.forget.ids));
  ENCKE_ASSIGN(const Words forgotten, pool.Forget(ids));
  Print(flags.common.json ? ForgottenJson(forgotten)
                          : absl::StrCat("Forgot ", forgotten.size(),
                                         forgotten.size() == 1 ? " job\n" : " jobs\n"));
  return ExitStatus::kDone;
}

Outcome ExplainJob(const Flags& flags) {
  ENCKE_TRY(CheckName("a job's id", flags.subject));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const std::string id, WholeJobId(pool, flags.subject));
  ENCKE_ASSIGN(const v1::Explanation explanation, pool.Explain(id));
  return ReportExplanation(explanation, flags.common);
}

}  // namespace encke::cli
