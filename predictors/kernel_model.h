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
#include "predictors/curve.h"
#include "predictors/floor.h"
#include "predictors/kinship.h"

namespace encke::predictors {

class KernelModel {
 public:
  // Identical devices, which share a curve.
  struct Family {
    // By device.
    std::map<std::string, v1::Model> models;
    std::optional<Curve> curve;
    std::vector<Point> points;
    // As a logarithm, for the devices that are clearly slower or faster than their twins.
    absl::flat_hash_map<std::string, double> offsets;
    // The devices whose models have changed since the last fit.
    std::set<std::string> changed;
    double widening = 0;
    bool stale = true;
  };
  // The machines stand for their hardware, and outlive this.
  struct ByHardware {
    bool operator()(const Machine* a, const Machine* b) const { return a->hardware < b->hardware; }
  };
  using Families = std::map<const Machine*, Family, ByHardware>;

  // Replaces any model of the same device and hardware. Returns whether it only adds runs to one.
  bool Learn(const Machine& machine, v1::Model model);
  void Forget(const Machine& machine, const std::string& device);

  bool stale() const { return stale_; }
  // Returns about how long it took.
  absl::Duration Refit(const absl::flat_hash_map<const Machine*, Floor>& floors);

  // The rest are as of the last Refit, but for the models themselves.
  const Families& families() const { return families_; }
  const Family* On(const Machine* machine) const;
  const Law& law() const { return law_; }
  // A few workloads that span those that have run, and one far beyond, which has no weight.
  const std::vector<Profile>& profiles() const { return profiles_; }
  // The curve that has seen most. Null before the first Refit.
  const Curve* guide() const { return guide_; }
  // How many of the sampled runs had this shape of launch.
  int RunsWithShape(uint32_t shape) const;

  uint64_t runs() const { return runs_; }
  double total_seconds() const { return total_seconds_; }

 private:
  void Count(const v1::Model& model, int sign);
  void Search();
  void Fit(Family& family, double floor_seconds) const;
  void Survey();
  void AddProfile(const Size& size, double weight);

  Families families_;
  Law law_;
  std::vector<Profile> profiles_;
  const Curve* guide_ = nullptr;
  absl::flat_hash_map<uint32_t, int> shapes_;
  uint64_t runs_ = 0;
  double total_seconds_ = 0;
  uint64_t searched_at_runs_ = 0;
  bool stale_ = false;
};

}  // namespace encke::predictors
