// Everything that has been learned, and the predictions that follow. Fits are made or queued when
// they are first needed, so even the const methods are for one thread.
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

// From the weakest to the strongest.
enum class Basis { kSpecification, kCalibration, kOtherDevice, kOtherSize, kHistory };
const char* BasisName(Basis basis);

// Of one launch.
struct Prediction {
  double seconds;
  // Nine runs in ten should fall between these.
  double low;
  double high;
  // The deviation of the time's logarithm that more runs would remove.
  double doubt;
  Basis basis;

  bool measured() const { return basis >= Basis::kOtherSize; }
};

// For how long fits that can wait are put off after this much work.
absl::Duration RestAfter(absl::Duration effort);

class ModelSet {
 public:
  // Keeps a machine's rates for its hardware, unless those it has are better founded.
  void AddDevice(const DeviceSpec& spec);
  // The model must pass CheckModel, and replaces any of the same kernel and device.
  void Learn(v1::Model model);
  void Forget(const std::string& kernel, const std::string& device);

  // Fits are repeated only for a twentieth of the time on the clock of `now`, so the latest runs
  // may be unheeded for a moment.
  Prediction Predict(const std::string& kernel, const DeviceSpec& spec, const Size& size,
                     absl::Time now) const;

  // Null if the kernel has not run. It may be stale.
  const KernelModel* Find(const std::string& kernel) const;
  // Null if it has not run on this very device.
  const v1::Model* Find(const std::string& kernel, const DeviceSpec& spec) const;
  // For a kernel's first build and launch on such hardware.
  double UsualBuildSeconds(const DeviceSpec& spec) const;
  // The model must have been learned.
  v1::ModelSummary Summarise(const v1::Model& model) const;

  // From now on only quick fits are made here. The owner takes the others from BeginFit, one at a
  // time, and meanwhile predictions use the last fit, or a provisional one.
  void DeferLongFits();
  struct DeferredFit {
    FitInput input;
    // About how long it will take.
    absl::Duration effort;
  };
  // Unset if none is as pressing as `least`, or one has begun and not ended.
  std::optional<DeferredFit> BeginFit(FitPriority least);
  void EndFit(FitResult result);
  bool HasDeferredFit(FitPriority least) const { return queue_.Has(least); }

  // Grows with each model that is learned or forgotten.
  uint64_t version() const { return learned_; }
  // Whether the kernel's fit has all that was learned up to `version`. If not, it is made next.
  bool CatchUp(const std::string& kernel, uint64_t version) const;

 private:
  // What was inferred for a device at one of a kernel's profiles, beside the guide's time there.
  struct Anchor {
    uint64_t identity;
    LogTimeEstimate guide;
    LogTimeEstimate inferred;
  };
  struct Entry {
    std::string kernel;
    KernelModel model;
    absl::flat_hash_map<std::string, const DeviceSpec*> specs;
    // Versions: of its latest model, of the latest change that did more than add runs to a model,
    // and when its last finished fit began.
    uint64_t learned_at = 0;
    uint64_t changed_at = 0;
    uint64_t fitted_at = 0;
    // By the guide's time. They are void after its next fit, and out of date after any other's.
    absl::flat_hash_map<const DeviceSpec*, std::vector<Anchor>> anchors;
    uint64_t anchored_at = 0;

    // It has a new model or an early surprise, which cannot wait for its turn.
    bool urgent() const { return changed_at > fitted_at; }
  };

  const DeviceSpec& Intern(const DeviceSpec& spec) const;
  // Fits it now, or else queues it and makes sure that each of its families has some fit.
  void Refit(Entry& entry) const;
  bool MustDefer(const Entry& entry) const;
  void NoteFit(Entry& entry) const;
  // What its runs on such hardware say, and whether any was of this very workload.
  std::pair<LogTimeEstimate, Basis> Measured(const Entry& entry, const KernelModel::Family& family,
                                             const DeviceSpec& spec, const Size& size) const;
  // Puts off the work that can wait, in proportion to the work just done.
  void Rest(absl::Time now) const;
  std::vector<const Profile*> ProfilesBeside(const Entry* entry, const DeviceSpec& hardware) const;
  std::optional<LogTimeEstimate> Inferred(Entry& entry, const DeviceSpec& hardware,
                                          const Size& size) const;
  LogTimeEstimate Estimated(const DeviceSpec& spec, const DeviceSpec& hardware,
                            const Size& size) const;

  // One for each kind of hardware.
  mutable absl::node_hash_map<std::string, DeviceSpec> specs_;
  mutable absl::flat_hash_map<const DeviceSpec*, LaunchOverhead> floors_;
  absl::flat_hash_map<const DeviceSpec*, double> builds_;
  mutable absl::node_hash_map<std::string, Entry> kernels_;
  // Least recently run first.
  std::map<uint64_t, Entry*> recency_;
  uint64_t learned_ = 0;
  mutable uint64_t fits_ = 0;
  // About how long fits have taken since the last look at the clock, and when that is paid for.
  mutable absl::Duration effort_;
  mutable absl::Time rested_at_ = absl::InfinitePast();
  mutable absl::flat_hash_map<const DeviceSpec*, std::optional<LogTimeEstimate>> biases_;

  bool deferring_ = false;
  mutable FitQueue queue_;
  // The deferred fit that has begun.
  struct Fitting {
    // Null if the kernel has been forgotten since.
    Entry* entry;
    uint64_t version;
  };
  std::optional<Fitting> fitting_;
};

}  // namespace encke::predictors
