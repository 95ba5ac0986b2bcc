// The entry point of the predictors: holds every kernel's models and predicts run times.
//
// A prediction starts from the kernel's curve on identical devices (curve.h, residuals.h). If that
// is missing or uncertain, it mixes in the kernel's times on other devices (cross_device.h), and
// then the roofline model (device_spec.h). Fits are made or queued when they are first needed, so
// even the const methods are for one thread only.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/time/time.h"
#include "predictors/fit_queue.h"
#include "predictors/kernel_model.h"

namespace encke::predictors {

// The evidence that a prediction mainly rests on, from the weakest to the strongest.
enum class Basis { kSpecification, kCalibration, kOtherDevice, kOtherSize, kHistory };
const char* BasisName(Basis basis);

// The predicted time of one launch.
struct Prediction {
  double seconds;
  // The 90% prediction interval.
  double low;
  double high;
  // The standard deviation of the estimated log time, without the noise between runs.
  double uncertainty;
  Basis basis;

  bool measured() const { return basis >= Basis::kOtherSize; }
};

// How long fits that are not urgent are postponed, after fitting has taken this much time.
absl::Duration CooldownAfter(absl::Duration effort);

class ModelSet {
 public:
  // Keeps the device's rates for its hardware, if their source is more reliable than any so far.
  void AddDevice(const DeviceSpec& spec);
  // The model must pass CheckModel, and replaces any of the same kernel and device.
  void Learn(v1::Model model);
  void Forget(const std::string& kernel, const std::string& device);

  // Refitting gets only a twentieth of the time, by the clock of `now`, so a prediction may briefly
  // ignore the latest runs.
  Prediction Predict(const std::string& kernel, const DeviceSpec& spec, const Size& size,
                     absl::Time now) const;

  // Null if the kernel has not run. Its fit may be stale.
  const KernelModel* Find(const std::string& kernel) const;
  // Null if the kernel has not run on this particular device.
  const v1::Model* Find(const std::string& kernel, const DeviceSpec& spec) const;
  // The typical time to build a new kernel for its first launch on this hardware.
  double UsualBuildSeconds(const DeviceSpec& spec) const;
  // The model must have been learned.
  v1::ModelSummary Summarise(const v1::Model& model) const;

  // After this call, only quick fits are made inline. The owner takes the others from BeginFit, one
  // at a time. Meanwhile predictions use the last fit, or a provisional one.
  void DeferLongFits();
  struct DeferredFit {
    FitInput input;
    absl::Duration effort;
  };
  // Unset if no fit has at least this priority, or if another fit is still in progress.
  std::optional<DeferredFit> BeginFit(FitPriority least);
  void EndFit(FitResult result);
  bool HasDeferredFit(FitPriority least) const { return queue_.Has(least); }

  // Grows with each model that is learned or forgotten.
  uint64_t version() const { return learned_; }
  // Whether the kernel's fit includes everything up to `version`. If not, queues it as kAwaited.
  bool CatchUp(const std::string& kernel, uint64_t version) const;

 private:
  // A device's inferred time at one of a kernel's profiles, and the base group's time there.
  struct Inference {
    uint64_t identity;
    LogTimeEstimate base;
    LogTimeEstimate inferred;
  };
  struct Entry {
    std::string kernel;
    KernelModel model;
    absl::flat_hash_map<std::string, const DeviceSpec*> specs;
    // Values of version(): at the kernel's latest model, at the latest change that needs an urgent
    // fit, and at the start of the last fit that finished.
    uint64_t learned_at = 0;
    uint64_t changed_at = 0;
    uint64_t fitted_at = 0;
    // A cache for each target hardware, sorted by base time. This kernel's next fit invalidates it.
    // Other kernels' fits only age it, counting from the value of `fits_` below.
    absl::flat_hash_map<const DeviceSpec*, std::vector<Inference>> inferences;
    uint64_t inferred_at = 0;

    // Whether a new model or an early surprise calls for a fit that must not wait for the cooldown.
    bool urgent() const { return changed_at > fitted_at; }
  };

  const DeviceSpec& Intern(const DeviceSpec& spec) const;
  // Fits the kernel now, or else queues it and makes sure that each of its groups has some fit.
  void Refit(Entry& entry) const;
  bool MustDefer(const Entry& entry) const;
  void NoteFit(Entry& entry) const;
  // The basis is kHistory if this exact workload has run on such hardware, or else kOtherSize.
  std::pair<LogTimeEstimate, Basis> FromHistory(const Entry& entry, const KernelModel::Group& group,
                                                const DeviceSpec& spec, const Size& size) const;
  // Postpones the fits that can wait, in proportion to the time just spent on fitting.
  void StartCooldown(absl::Time now) const;
  std::vector<const Profile*> OtherProfiles(const Entry* entry, const DeviceSpec& hardware) const;
  std::optional<LogTimeEstimate> FromOtherDevices(Entry& entry, const DeviceSpec& hardware,
                                                  const Size& size) const;
  LogTimeEstimate FromRates(const DeviceSpec& spec, const DeviceSpec& hardware,
                            const Size& size) const;

  // One for each kind of hardware.
  mutable absl::node_hash_map<std::string, DeviceSpec> specs_;
  mutable absl::flat_hash_map<const DeviceSpec*, LaunchOverhead> overheads_;
  absl::flat_hash_map<const DeviceSpec*, double> builds_;
  mutable absl::node_hash_map<std::string, Entry> kernels_;
  // Least recently run first.
  std::map<uint64_t, Entry*> recency_;
  uint64_t learned_ = 0;
  mutable uint64_t fits_ = 0;
  // The approximate time spent on fitting since StartCooldown was last called.
  mutable absl::Duration effort_;
  mutable absl::Time cooldown_until_ = absl::InfinitePast();
  mutable absl::flat_hash_map<const DeviceSpec*, std::optional<LogTimeEstimate>> biases_;

  bool deferring_ = false;
  mutable FitQueue queue_;
  // The deferred fit that is in progress.
  struct Fitting {
    // Null if the kernel has been forgotten since.
    Entry* entry;
    uint64_t version;
  };
  std::optional<Fitting> fitting_;
};

}  // namespace encke::predictors
