// Measures one reservation for the broker, and feeds some of its launches to the models.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "encke/v1/commands.pb.h"
#include "encke/v1/context.pb.h"
#include "worker/control/model_store.h"

namespace encke::worker {

class UsageMeter {
 public:
  UsageMeter(ModelStore& models, const v1::Device& device);

  bool Knows(const std::string& kernel) const { return kernels_.contains(kernel); }
  void AddKernel(const std::string& hash, const v1::Reading& reading);
  void NoteLaunch(const v1::Command::Launch& launch, double seconds);
  // The context has waited for its turn since `asked`, and held the device since `began`.
  void NoteTurn(absl::Time asked, absl::Time began);
  v1::ContextUsage& totals() { return totals_; }

  // InfiniteFuture once the broker has been told that the context is idle.
  absl::Time next_report() const { return next_report_; }
  v1::ContextUsage Report();

 private:
  struct Kernel {
    std::string name;
    v1::Signature signature;
    uint64_t launches = 0;
    absl::Time next_sample = absl::InfinitePast();
    // The latest launch that was sampled.
    v1::Workload workload;
    double launch_seconds = 0;
    // Since the last report.
    double seconds = 0;
  };

  ModelStore& models_;
  const v1::Device& device_;
  const std::optional<v1::Calibration> calibration_;
  absl::flat_hash_map<std::string, Kernel> kernels_;
  v1::ContextUsage totals_;
  absl::Time last_report_;
  absl::Time next_report_;
  // Since the last report: how long the context has held or awaited the device.
  absl::Duration wanted_;
};

}  // namespace encke::worker
