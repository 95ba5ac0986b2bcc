// One kernel's models, on every kind of device, and what is fitted to them.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "encke/v1/model.pb.h"
#include "predictors/cross_device.h"
#include "predictors/fit.h"
#include "predictors/launch_overhead.h"

namespace encke::predictors {

class KernelModel {
 public:
  // Identical devices, which share a curve.
  struct Family {
    // By device.
    std::map<std::string, ModelPtr> models;
    // Null until the first.
    std::shared_ptr<const FamilyFit> fit;
    // Its number in the residual model, if it was there when that was fitted.
    std::optional<size_t> source;
    // The devices whose models have changed since the last fit began.
    std::set<std::string> changed;
    // How many of the sampled runs each workload has, and all of them.
    absl::flat_hash_map<uint64_t, int> workloads;
    int sampled = 0;
    bool stale = true;
  };
  // The machines stand for their hardware, and outlive this.
  struct ByHardware {
    bool operator()(const DeviceSpec* a, const DeviceSpec* b) const {
      return a->hardware < b->hardware;
    }
  };
  using Families = std::map<const DeviceSpec*, Family, ByHardware>;

  // Replaces any model of the same device and hardware. Returns whether it only adds runs to one.
  bool Learn(const DeviceSpec& spec, v1::Model model);
  void Forget(const DeviceSpec& spec, const std::string& device);

  // Whether the models have changed enough since the last fit began.
  bool stale() const { return stale_; }
  // About how long the next fit will take.
  absl::Duration Effort() const;
  // Whether that is sure to be a fraction of a millisecond.
  bool FitsQuickly() const;

  // One fit at a time. Models may be learned and forgotten between its beginning and its end.
  using Floors = absl::flat_hash_map<const DeviceSpec*, LaunchOverhead>;
  FitInput BeginFit(const Floors& floors);
  void EndFit(FitResult result);
  // Gives a rough fit to each family that has none. Returns about how long it took.
  absl::Duration FitNewFamilies(const Floors& floors);

  // The rest are as of the last fit, but for the models themselves.
  const Families& families() const { return families_; }
  const Family* On(const DeviceSpec* spec) const;
  const ScalingModel& scaling() const { return scaling_; }
  // A few workloads that span those that have run, and one far beyond, which has no weight.
  const std::vector<Profile>& profiles() const { return profiles_; }
  // The family must have a fit.
  LogTimeEstimate At(const Family& family, const Size& size) const;
  // The family whose curve has seen most. Null before the first fit.
  const Family* guide() const { return guide_; }
  // How many of the sampled runs had this shape of launch.
  int RunsWithShape(uint32_t shape) const;

  uint64_t runs() const { return runs_; }
  double total_seconds() const { return total_seconds_; }

 private:
  void Count(Family& family, const v1::Model& model, int sign);
  // Of the sampled runs, counted once for each family.
  size_t Workloads() const;
  bool DueForSearch() const;
  bool DueForTuning() const;
  void Survey();
  void AddProfile(const Size& size, double weight);

  Families families_;
  ScalingModel scaling_;
  std::vector<Profile> profiles_;
  std::optional<ResidualModel> residuals_;
  std::optional<ResidualModel::Hyperparameters> hyperparameters_;
  const Family* guide_ = nullptr;
  absl::flat_hash_map<uint32_t, int> shapes_;
  uint64_t runs_ = 0;
  double total_seconds_ = 0;
  uint64_t searched_at_runs_ = 0;
  uint64_t tuned_at_runs_ = 0;
  size_t tuned_at_workloads_ = 0;
  bool stale_ = false;
};

}  // namespace encke::predictors
