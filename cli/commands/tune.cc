// `encke tune` searches now for a kernel's best configuration on each kind of device.
#include <atomic>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "cli/commands/common.h"
#include "cli/input/request_flags.h"
#include "cli/input/signals.h"
#include "cli/output/progress.h"
#include "cli/output/tuning_summary.h"

namespace encke::cli {
namespace {

constexpr char kTuneFooter[] =
    R"(The flags are those of `encke run`, whose jobs then use what is found.
Give real inputs: a configuration is trusted once its outputs match those of the first values.

Example:
  encke tune matmul.cl --tune TILE=8,16,32 --tune UNROLL=1,2,4 --tune-if 'TILE*UNROLL<=64' \
    --global 512,512 --local TILE,TILE --arg n=512 --arg a=@a.npy --arg b=@b.npy --arg c=like:a)";

struct TuneFlags : RequestFlags {
  OptionalText runs;
};

std::string KindText(const client::TuneResult& kind) {
  const std::string& hardware = kind.model.hardware();
  std::string text = OneLine(absl::StrCat(hardware.substr(0, hardware.find('|')), " (",
                                          absl::StrJoin(kind.devices, ", "), ")")) +
                     "\n";
  if (!kind.status.ok())
    absl::StrAppend(&text, "    The search stopped: ", Printable(kind.status.message()), "\n");
  if (!kind.model.problems().empty() && !kind.model.problems(0).runs().empty()) {
    return text + ConfigurationsTable(kind.model.problems(0));
  }
  return kind.status.ok() ? text + "    Only the first configuration can be launched.\n" : text;
}

Json KindObject(const client::TuneResult& kind) {
  Json json = TuningModelObject(kind.model);
  json["devices"] = kind.devices;
  json["error"] = OrNull(std::string(kind.status.message()));
  return json;
}

Outcome TuneKernel(const CommonFlags& common, const TuneFlags& flags) {
  client::TuneOptions options;
  ENCKE_TRY(SetIfGiven(options.runs, PositiveFlag, "--runs", flags.runs));
  ENCKE_ASSIGN(const client::KernelOptions kernel_options, KernelOptionsFrom(flags));
  Interrupts interrupts;
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(client::Kernel kernel, pool.Load(kernel_options));
  ENCKE_ASSIGN(const client::Request request, RequestFrom(flags, std::move(kernel)));
  std::atomic<bool> interrupted = false;
  const auto stop = interrupts.Intercept([&] { interrupted = true; });
  auto bar = std::make_unique<ProgressBar>();
  options.on_progress = [&](uint64_t done, uint64_t total) {
    bar->ShowJobs(done, total, /*failed=*/0);
    return !interrupted;
  };
  ENCKE_ASSIGN(const std::vector<client::TuneResult> kinds, pool.Tune(request, options));
  bar.reset();
  const auto append = [](std::string* text, const auto& kind) { *text += KindText(kind); };
  Print(common.json ? Dump({{"kinds", ListOf(kinds, KindObject)}})
                    : absl::StrJoin(kinds, "\n", append));
  const bool all_done = std::ranges::all_of(kinds, &absl::Status::ok, &client::TuneResult::status);
  return all_done ? ExitStatus::kDone : ExitStatus::kFailed;
}

}  // namespace

void AddTuneCommand(Syntax& program) {
  auto& flags = program.NewFlags<TuneFlags>();
  Syntax tune = program.Command("tune", "Find a kernel's best configuration on each kind of device",
                                TuneKernel, flags);
  tune.Footer(kTuneFooter);
  tune.Value("source", "FILE", flags.source, "OpenCL C (.cl) or CUDA (.cu)")->required();
  DefineKernelFlags(tune, flags);
  tune.Switch("--no-port", flags.no_port, "Never run it in the other language");
  DefineTuningFlags(tune, flags);
  tune.Value("--runs", "N", flags.runs, "Configurations to try on each kind of device (50)");
  DefineLaunchFlags(tune, flags);
  DefineInputFlags(tune, flags);
  tune.Values("--out", "NAME=FILE", flags.outputs, "Ignored, as a search saves nothing");
  tune.Section("Jobs");
  tune.Values("--require", "SELECTOR", flags.require, "Use only devices that match");
  tune.Value("--priority", "N", flags.priority, "Higher runs first (0)");
  tune.Value("--timeout", "DURATION", flags.timeout, "Limit each run (10m)");
}

}  // namespace encke::cli
