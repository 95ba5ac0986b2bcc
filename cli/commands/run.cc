// `encke run` submits a kernel as a job, and waits for its result unless it is detached.
#include <memory>
#include <mutex>

#include "absl/strings/str_join.h"
#include "cli/commands/common.h"
#include "cli/commands/explain.h"
#include "cli/input/request_flags.h"
#include "cli/input/signals.h"
#include "cli/input/variant_file.h"
#include "cli/output/job_summary.h"

namespace encke::cli {
namespace {

constexpr char kRunFooter[] = R"(The VALUE of an --arg is one of:
  2.5  1,2,3  int32:5   A scalar, a vector, a scalar with its type
  @FILE                 A buffer, an image or a struct: .npy, or raw bytes
  zeros:N[,M...]        A new zeroed buffer of that shape
  like:NAME             A new zeroed buffer like another argument
  same:NAME             The same memory as another argument
  buffer:ID             A buffer in the pool
  job:ID:NAME           One that a job keeps, even before it has run
  local:BYTES  null     Local memory; a null pointer
  linear,clamp          A sampler

A variant names its source or binary, and what else differs from the job:
  {"source": "tiled.cu", "defines": ["TILE=16"], "block": [16, 16], "args": {"out": "c"}}

A SELECTOR tests kind, api, worker, device, memory, a capability or a label:
  kind=gpu,memory>=8GiB,fp64

Example:
  encke run saxpy.cl --global 1000000 --arg a=2.5 --arg x=@x.npy --arg y=@y.npy --out y=result.npy)";

struct RunFlags : RequestFlags {
  Words variants;
  bool dry_run = false;
};

ExitStatus ReportDetached(const v1::Job& job, const CommonFlags& common, const RunFlags& flags) {
  Print(common.json ? Dump(JobObject(job)) : job.id() + "\n");
  if (!job.blocked().empty()) PrintStderr("Waiting for a device: " + job.blocked() + "\n");
  if (!flags.outputs.empty()) {
    PrintStderr(absl::StrCat("To save the outputs: encke wait ", job.id(), " --out ",
                             absl::StrJoin(flags.outputs, " --out "), "\n"));
  }
  // With --id, this may be an earlier job that has already failed.
  if (!job.has_failure()) return ExitStatus::kDone;
  PrintStderr(JobSummary(job));
  return ExitStatus::kFailed;
}

// With --json, a compile error is reported as a failed job, even if it came before any submission.
Outcome ReportSubmitError(const absl::Status& status, const CommonFlags& common,
                          const RunFlags& flags) {
  if (!absl::IsAborted(status) || !common.json) return status;
  v1::Job job;
  job.set_id(flags.id.value_or(""));
  job.set_state(v1::Job::FAILED);
  job.mutable_failure()->set_kind(v1::Failure::BUILD);
  job.mutable_failure()->set_message(std::string(status.message()));
  PrintStderr(absl::StrCat("encke: ", status.message(), "\n"));
  Print(Dump(JobObject(job)));
  return ExitStatus::kFailed;
}

absl::Status AddVariant(client::Client& pool, const std::string& path, const RunFlags& job,
                        const v1::Signature& own, client::Request& request) {
  Words arguments;
  for (const v1::Parameter& parameter : own.parameters()) arguments.push_back(parameter.name());
  ENCKE_ASSIGN(const VariantFile file, VariantFile::Read(path, job, arguments));
  ENCKE_ASSIGN(const client::KernelOptions options, KernelOptionsFrom(file.flags));
  absl::StatusOr<client::Kernel> kernel = pool.Load(options);
  // If the variant's source has several kernels, take the one with the same name as the job's.
  if (options.name.empty() && (!kernel.ok() || kernel->source().files().empty())) {
    client::KernelOptions named = options;
    named.name = own.name();
    if (auto by_name = pool.Load(named); by_name.ok()) kernel = std::move(by_name);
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
    PrintStderr("Cancelling; interrupt again to leave at once\n");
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

Outcome SubmitAndReport(client::Client& pool, const CommonFlags& common, const RunFlags& flags,
                        Interrupts& interrupts) {
  ENCKE_ASSIGN(const client::KernelOptions options, KernelOptionsFrom(flags));
  ENCKE_ASSIGN(const client::Kernel kernel, pool.Load(options));
  ENCKE_ASSIGN(client::Request request, RequestFrom(flags, kernel));
  for (const std::string& path : flags.variants) {
    ENCKE_TRY(Annotate(AddVariant(pool, path, flags, kernel.prepared().signature(), request),
                       "--variant ", path));
  }
  if (flags.dry_run) {
    ENCKE_ASSIGN(v1::Explanation explanation, pool.DryRun(request));
    explanation.clear_job();
    return PrintResult(common.json ? ExplanationJson(explanation) : ExplanationText(explanation));
  }
  request.OnBlocked(
      [](const std::string& why) { PrintStderr("Waiting for a device: " + why + "\n"); });
  ENCKE_ASSIGN(const client::Result result, RunUnlessInterrupted(pool, request, interrupts));
  return flags.detach ? ReportDetached(result.job, common, flags)
                      : ReportEnd(result.job, common.json);
}

Outcome RunJob(const CommonFlags& common, RunFlags& flags) {
  flags.detach |= flags.batch.has_value();
  Interrupts interrupts;
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  const Outcome outcome = SubmitAndReport(pool, common, flags, interrupts);
  return outcome.ok() ? outcome : ReportSubmitError(outcome.status(), common, flags);
}

}  // namespace

void AddRunCommand(Syntax& program) {
  auto& flags = program.NewFlags<RunFlags>();
  Syntax run = program.Command("run", "Run a kernel on the best device", RunJob, flags);
  run.Footer(kRunFooter);
  run.Value("source", "FILE", flags.source,
            "OpenCL C (.cl), CUDA (.cu), or a binary: .ptx, .cubin, .aocx, .xclbin")
      ->required();
  DefineKernelFlags(run, flags);
  run.Value("--binary", "FILE", flags.binary, "Run this; the source only tells its parameters");
  run.Value("--board", "NAME", flags.board, "Part of the name of the devices that take the binary");
  run.Values("--variant", "FILE.json", flags.variants, "Another implementation to choose from");
  run.Switch("--no-port", flags.no_port, "Never run it in the other language");

  DefineTuningFlags(run, flags);
  DefineLaunchFlags(run, flags);
  DefineInputFlags(run, flags);
  run.Values("--out", "NAME=FILE", flags.outputs, "Save a buffer, as .npy or raw bytes");
  run.Values("--keep", "NAME", flags.keep, "Leave a buffer in the pool, as job:ID:NAME");
  run.Switch("--rdma-only", flags.rdma_only, "Fetch buffers from other workers only by RDMA");

  run.Section("Job");
  run.Values("--require", "SELECTOR", flags.require, "Use only devices that match");
  run.Values("--prefer", "SELECTOR", flags.prefer, "Use a device that matches, if any can be");
  run.Value("--priority", "N", flags.priority, "Higher runs first (0)");
  run.Value("--timeout", "DURATION", flags.timeout, "Limit the run (10m)");
  run.Value("--device-timeout", "DURATION", flags.device_timeout,
            "Limit the wait while no device can run it (30s; none if detached)");
  run.Value("--id", "ID", flags.id, "Name the job; the same id again is the same job");
  run.Switch("--detach", flags.detach, "Print the id once the job is stored, and leave");
  run.Value("--batch", "NAME", flags.batch, "Detach it, as one of the jobs of this batch");
  run.Values("--tag", "KEY=VALUE", flags.tags, "Describe it in its batch");
  run.Switch("--dry-run", flags.dry_run, "Tell where it would run, and queue nothing");
}

}  // namespace encke::cli
