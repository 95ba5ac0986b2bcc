#include "worker/contexts/usage_meter.h"

#include <algorithm>

#include "base/clock.h"
#include "kernels/binding.h"
#include "predictors/device_spec.h"
#include "predictors/record.h"
#include "proto/commands.h"
#include "proto/runtimes.h"

namespace encke::worker {
namespace {

constexpr absl::Duration kReportEvery = absl::Seconds(1);
// Recording every launch would cost more than a short one takes.
constexpr uint64_t kFirstSamples = 4;
constexpr absl::Duration kSampleEvery = absl::Milliseconds(200);

}  // namespace

UsageMeter::UsageMeter(ModelStore& models, const v1::Device& device)
    : models_(models),
      device_(device),
      calibration_(models.CalibrationOf(schema::Hardware(device))),
      last_report_(Now()),
      next_report_(last_report_ + kReportEvery) {}

void UsageMeter::AddKernel(const std::string& hash, const v1::Reading& reading) {
  if (kernels_.size() == schema::kMaxKernelsInContext) kernels_.clear();
  kernels_[hash] = {kernels::KernelName(reading), reading.signature()};
}

void UsageMeter::NoteLaunch(const v1::Command::Launch& launch, double seconds) {
  totals_.set_launches(totals_.launches() + 1);
  const auto found = kernels_.find(launch.kernel());
  if (found == kernels_.end()) return;
  Kernel& kernel = found->second;
  kernel.seconds += seconds;
  if (++kernel.launches > kFirstSamples && Now() < kernel.next_sample) return;
  kernel.next_sample = After(kSampleEvery);
  // Other users share the kernel's model, so the client's own account of the workload is not used.
  std::optional<v1::Workload> workload = kernels::WorkloadOf(kernel.signature, launch.call());
  if (!workload) return;
  kernel.workload = *std::move(workload);
  auto& scalars = *kernel.workload.mutable_scalars();
  scalars.Truncate(std::min(scalars.size(), predictors::kMaxScalars));
  kernel.launch_seconds = std::clamp(seconds, 1e-9, 1e9);
  models_.Record({.device = device_,
                  .calibration = calibration_,
                  .kernel = launch.kernel(),
                  .kernel_name = kernel.name,
                  .estimate = v1::Estimate::default_instance(),
                  .workload = kernel.workload,
                  .seconds = seconds});
}

void UsageMeter::NoteTurn(absl::Time asked, absl::Time began) {
  const absl::Time now = Now();
  wanted_ += now - asked;
  totals_.set_busy_seconds(totals_.busy_seconds() + absl::ToDoubleSeconds(now - began));
  if (next_report_ != absl::InfiniteFuture()) return;
  last_report_ = asked;
  next_report_ = asked + kReportEvery;
}

v1::ContextUsage UsageMeter::Report() {
  const absl::Time now = Now();
  v1::ContextUsage usage = totals_;
  const absl::Duration span = std::max(now - last_report_, absl::Microseconds(1));
  usage.set_load(std::min(1.0, absl::FDivDuration(wanted_, span)));
  double most_seconds = 0;
  for (auto& [hash, kernel] : kernels_) {
    const double seconds = std::exchange(kernel.seconds, 0);
    if (seconds <= most_seconds || kernel.launch_seconds == 0) continue;
    most_seconds = seconds;
    usage.set_kernel(hash);
    *usage.mutable_workload() = kernel.workload;
    usage.set_launch_seconds(kernel.launch_seconds);
  }
  last_report_ = now;
  const bool idle = std::exchange(wanted_, {}) == absl::ZeroDuration();
  next_report_ = idle ? absl::InfiniteFuture() : now + kReportEvery;
  return usage;
}

}  // namespace encke::worker
