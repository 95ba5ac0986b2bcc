// One kernel's recorded runs on all devices, the fit to them, and the rules for when to fit again.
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
  // A group of identical devices, which share one curve.
  struct Group {
    // By device.
    std::map<std::string, ModelPtr> models;
    // Null until the first fit.
    std::shared_ptr<const GroupFit> fit;
    // The group's index in the residual model. Unset if the group is newer than the last fit.
    std::optional<size_t> residual_index;
    // The devices whose models have changed since the last fit began.
    std::set<std::string> changed;
    // The number of sampled runs of each workload, and their total.
    absl::flat_hash_map<uint64_t, int> workloads;
    int sampled = 0;
    bool stale = true;
  };
  // Each key is the one DeviceSpec that ModelSet keeps for that hardware, and outlives this object.
  struct ByHardware {
    bool operator()(const DeviceSpec* a, const DeviceSpec* b) const {
      return a->hardware < b->hardware;
    }
  };
  using Groups = std::map<const DeviceSpec*, Group, ByHardware>;

  // Replaces the device's model, if any. Returns whether the new one only adds runs to the old.
  bool Learn(const DeviceSpec& spec, v1::Model model);
  void Forget(const DeviceSpec& spec, const std::string& device);

  // Whether the models have changed enough since the last fit began to need another.
  bool stale() const { return stale_; }
  // The approximate time that the next fit will take.
  absl::Duration Effort() const;
  // Whether the next fit is sure to take only a fraction of a millisecond.
  bool FitsQuickly() const;

  // Only one fit may be in progress. Learn and Forget may be called between BeginFit and EndFit.
  using Overheads = absl::flat_hash_map<const DeviceSpec*, LaunchOverhead>;
  FitInput BeginFit(const Overheads& overheads);
  void EndFit(FitResult result);
  // Gives a provisional fit to each group that has none. Returns the approximate time that it took.
  absl::Duration FitNewGroups(const Overheads& overheads);

  // The fitted values below are those of the last fit. The models and counts are always current.
  const Groups& groups() const { return groups_; }
  const Group* On(const DeviceSpec* spec) const;
  const ScalingModel& scaling() const { return scaling_; }
  // A few workloads that span those that have run, and one much larger, whose weight is 0.
  const std::vector<Profile>& profiles() const { return profiles_; }
  // The group must have a fit.
  LogTimeEstimate At(const Group& group, const Size& size) const;
  // The base group: the one whose curve has the most workloads. Null before the first fit.
  const Group* base_group() const { return base_group_; }
  // How many of the sampled runs had this shape of launch.
  int RunsWithShape(uint32_t shape) const;

  uint64_t runs() const { return runs_; }
  double total_seconds() const { return total_seconds_; }

 private:
  void UpdateCounts(Group& group, const v1::Model& model, int sign);
  // The number of distinct sampled workloads in each group, summed over the groups.
  size_t WorkloadCount() const;
  bool DueForSearch() const;
  bool DueForTuning() const;
  void ChooseProfiles();
  void AddProfile(const Size& size, double weight);

  Groups groups_;
  ScalingModel scaling_;
  std::vector<Profile> profiles_;
  std::optional<ResidualModel> residuals_;
  std::optional<ResidualModel::Hyperparameters> hyperparameters_;
  const Group* base_group_ = nullptr;
  absl::flat_hash_map<uint32_t, int> shapes_;
  uint64_t runs_ = 0;
  double total_seconds_ = 0;
  uint64_t searched_at_runs_ = 0;
  uint64_t tuned_at_runs_ = 0;
  size_t tuned_at_workloads_ = 0;
  bool stale_ = false;
};

}  // namespace encke::predictors
