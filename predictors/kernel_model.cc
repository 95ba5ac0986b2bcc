#include "predictors/kernel_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "predictors/record.h"

namespace encke::predictors {
namespace {

constexpr size_t kMaxPooledDevices = 8;
// In a larger group, a device's offset is estimated again only when that device has run again.
constexpr size_t kMaxComparedDevices = 16;
constexpr size_t kMaxProfiles = 8;
// The cost of choosing profiles is quadratic in this.
constexpr size_t kMaxProfileCandidates = 128;
constexpr double kFarProfileFactor = 64;
// A run that was predicted within this relative error does not by itself cause a new fit.
constexpr double kWellPredicted = 0.05;
// The scaling model is searched for again after 25% more runs, or this many, whichever is fewer.
constexpr uint64_t kMaxRunsPerSearch = 64;
constexpr absl::Duration kQuickFit = absl::Microseconds(300);
constexpr absl::Duration kProvisionalFit = absl::Microseconds(100);

// The models with the most runs, in descending order.
std::vector<ModelPtr> PooledModels(const KernelModel::Group& group) {
  std::vector<ModelPtr> pooled(std::min(group.models.size(), kMaxPooledDevices));
  std::ranges::partial_sort_copy(
      std::views::values(group.models), pooled, [](const ModelPtr& a, const ModelPtr& b) {
        return a->runs() != b->runs() ? a->runs() > b->runs() : a->device() < b->device();
      });
  return pooled;
}

void AddCount(auto& counts, auto key, int change) {
  counts[key] += change;
  if (counts[key] == 0) counts.erase(key);
}

// Whether the runs after the first `known_runs` justify a new fit.
bool NeedsRefit(const KernelModel::Group& group, const v1::Model& model, uint64_t known_runs) {
  if (!group.fit || std::bit_width(model.runs()) != std::bit_width(known_runs) ||
      model.runs() / kMaxRunsPerSearch != known_runs / kMaxRunsPerSearch) {
    return true;
  }
  const auto count = std::min<uint64_t>(model.runs() - known_runs, model.sample_size());
  return std::any_of(model.sample().end() - count, model.sample().end(), [&](const auto& run) {
    return std::abs(run.predicted_seconds() / run.seconds() - 1) > kWellPredicted ||
           !group.fit->curve.HasRun(Size::Of(run.workload()));
  });
}

}  // namespace

void KernelModel::UpdateCounts(Group& group, const v1::Model& model, int sign) {
  runs_ += sign * model.runs();
  total_seconds_ = std::max(0.0, total_seconds_ + sign * model.total_seconds());
  group.sampled += sign * model.sample_size();
  for (const v1::Model::Run& run : model.sample()) {
    AddCount(shapes_, ShapeOf(run.workload()), sign);
    AddCount(group.workloads, IdentityOf(run.workload()), sign);
  }
}

bool KernelModel::Learn(const DeviceSpec& spec, v1::Model model) {
  Group& group = groups_[&spec];
  ModelPtr& kept = group.models[model.device()];
  const v1::Model& known = kept ? *kept : v1::Model::default_instance();
  const bool continued =
      known.runs() > 0 && model.runs() >= known.runs() &&
      (model.runs() > known.runs() || model.total_seconds() == known.total_seconds());
  if (!continued) searched_at_runs_ = 0;
  if (!continued && kept) tuned_at_runs_ = 0;
  if (!continued || NeedsRefit(group, model, known.runs())) stale_ = group.stale = true;
  group.changed.insert(model.device());
  UpdateCounts(group, model, 1);
  UpdateCounts(group, known, -1);
  kept = std::make_shared<v1::Model>(std::move(model));
  return continued;
}

void KernelModel::Forget(const DeviceSpec& spec, const std::string& device) {
  Group& group = groups_.at(&spec);
  UpdateCounts(group, *group.models.at(device), -1);
  group.models.erase(device);
  group.changed.erase(device);
  if (group.fit && group.fit->offsets.contains(device)) {
    auto fit = std::make_shared<GroupFit>(*group.fit);
    fit->offsets.erase(device);
    group.fit = std::move(fit);
  }
  stale_ = group.stale = true;
  searched_at_runs_ = 0;
  tuned_at_runs_ = std::min(tuned_at_runs_, runs_);
  if (!group.models.empty()) return;
  groups_.erase(&spec);
  ChooseProfiles();
}

const KernelModel::Group* KernelModel::On(const DeviceSpec* spec) const {
  // Comparing addresses is quicker than the map's own search, which compares long names.
  for (const auto& [hardware, group] : groups_) {
    if (hardware == spec) return &group;
  }
  return nullptr;
}

int KernelModel::RunsWithShape(uint32_t shape) const {
  const auto found = shapes_.find(shape);
  return found == shapes_.end() ? 0 : found->second;
}

LogTimeEstimate KernelModel::At(const Group& group, const Size& size) const {
  const Curve& curve = group.fit->curve;
  if (!residuals_ || !group.residual_index || curve.HasRun(size)) return curve.At(size);
  return curve.At(size, residuals_->At(*group.residual_index, size));
}

bool KernelModel::DueForSearch() const {
  return runs_ > searched_at_runs_ + std::min(searched_at_runs_ / 4, kMaxRunsPerSearch);
}

size_t KernelModel::WorkloadCount() const {
  size_t workloads = 0;
  for (const auto& [spec, group] : groups_) workloads += group.workloads.size();
  return workloads;
}

// Tuning is due after 50% more runs, or after 25% more workloads, as when a device joins.
bool KernelModel::DueForTuning() const {
  return !hyperparameters_ || runs_ > tuned_at_runs_ + tuned_at_runs_ / 2 ||
         WorkloadCount() > tuned_at_workloads_ + tuned_at_workloads_ / 4;
}

absl::Duration KernelModel::Effort() const {
  double microseconds = 0;
  size_t all = 0;
  for (const auto& [spec, group] : groups_) {
    const size_t workloads = std::min<size_t>(group.workloads.size(), kMaxSampledRuns);
    const size_t points = std::min<size_t>(group.sampled, kMaxPooledDevices * kMaxSampledRuns);
    microseconds +=
        2 + (DueForSearch() ? 30 * workloads : 0) +
        (group.stale ? 20 + workloads * workloads + 2 * (points + group.models.size()) : 0);
    all += workloads;
  }
  // Most kernels have one size argument, and so no residual model.
  return absl::Microseconds(microseconds) +
         (hyperparameters_ ? ResidualModel::Effort(all, DueForTuning()) : absl::ZeroDuration());
}

bool KernelModel::FitsQuickly() const {
  const size_t workloads = WorkloadCount();
  // A search may try thousands of scaling models, even on a few runs.
  const bool long_search = DueForSearch() && workloads > groups_.size();
  // Any new workload may be the one that calls for a residual model.
  const absl::Duration residuals = ResidualModel::Effort(workloads, /*tune=*/true);
  return !long_search && Effort() + residuals <= kQuickFit;
}

FitInput KernelModel::BeginFit(const Overheads& overheads) {
  FitInput input{.scaling = scaling_, .search = DueForSearch()};
  if (input.search) searched_at_runs_ = runs_;
  if (DueForTuning()) {
    tuned_at_runs_ = runs_;
    tuned_at_workloads_ = WorkloadCount();
  } else {
    input.hyperparameters = hyperparameters_;
  }
  for (auto& [spec, group] : groups_) {
    FitInput::Group& part = input.groups.emplace_back(FitInput::Group{
        .hardware = spec->hardware, .fit = group.fit, .stale = std::exchange(group.stale, {})});
    // A search may change the scaling model, and then every group is fitted again.
    if (!part.stale && !input.search) continue;
    part.pooled = PooledModels(group);
    part.overhead_seconds = overheads.at(spec).seconds();
    if (group.models.size() <= kMaxComparedDevices) {
      for (const auto& [device, model] : group.models) part.compared.push_back(model);
    } else {
      for (const std::string& id : group.changed) part.compared.push_back(group.models.at(id));
    }
    if (part.stale) group.changed.clear();
  }
  stale_ = false;
  return input;
}

void KernelModel::EndFit(FitResult result) {
  scaling_ = result.scaling;
  residuals_ = std::move(result.residuals);
  hyperparameters_ = result.hyperparameters;
  for (auto& [spec, group] : groups_) {
    const auto fitted =
        std::ranges::lower_bound(result.groups, spec->hardware, {},
                                 [](const auto& one) -> const std::string& { return one.first; });
    group.residual_index.reset();
    // A group that appeared after the fit began is still stale, and keeps any provisional fit.
    if (fitted == result.groups.end() || fitted->first != spec->hardware) continue;
    group.fit = std::move(fitted->second);
    group.residual_index = fitted - result.groups.begin();
  }
  ChooseProfiles();
}

absl::Duration KernelModel::FitNewGroups(const Overheads& overheads) {
  absl::Duration effort;
  for (auto& [spec, group] : groups_) {
    if (group.fit) continue;
    const ModelPtr model = PooledModels(group)[0];
    if (base_group_ == nullptr && effort == absl::ZeroDuration()) {
      scaling_ = ScalingModel::Default(Size::Of(model->sample(0).workload()).counted);
    }
    group.fit = std::make_shared<GroupFit>(
        FitProvisionally(scaling_, *model, overheads.at(spec).seconds()));
    effort += kProvisionalFit;
  }
  if (effort > absl::ZeroDuration()) ChooseProfiles();
  return effort;
}

void KernelModel::ChooseProfiles() {
  base_group_ = nullptr;
  std::map<std::pair<double, uint64_t>, const Size*> by_work;
  for (const auto& [spec, group] : groups_) {
    if (!group.fit) continue;
    const std::vector<Curve::WorkloadFit>& workloads = group.fit->curve.workloads();
    if (base_group_ == nullptr || workloads.size() > base_group_->fit->curve.workloads().size())
      base_group_ = &group;
    for (const Curve::WorkloadFit& fitted : workloads) {
      by_work[{fitted.log_work, fitted.identity}] = &group.fit->points[fitted.point].size;
    }
  }
  std::vector<std::pair<double, const Size*>> sizes;
  const size_t stride = 1 + by_work.size() / kMaxProfileCandidates;
  for (size_t i = 0; const auto& [key, size] : by_work) {
    if (i % stride == 0 || i + 1 == by_work.size()) sizes.emplace_back(key.first, size);
    ++i;
  }
  // Drop the size whose neighbours are closest together, but never the smallest or the largest.
  const auto gap = [&](size_t i) { return sizes[i + 1].first - sizes[i - 1].first; };
  while (sizes.size() > kMaxProfiles) {
    size_t crowded = 1;
    for (size_t i = 2; i + 1 < sizes.size(); ++i) crowded = gap(i) < gap(crowded) ? i : crowded;
    sizes.erase(sizes.begin() + crowded);
  }
  profiles_.clear();
  for (const auto& [log_work, size] : sizes) AddProfile(*size, 1.0 / sizes.size());
  const auto factor = std::ranges::max_element(scaling_.exponents);
  if (sizes.empty() || *factor <= 0) return;
  Size far = *sizes.back().second;
  far.identity = 0;
  far.logs[factor - scaling_.exponents.begin()] += std::log(kFarProfileFactor) / *factor;
  far.operations *= kFarProfileFactor;
  far.traffic_bytes *= kFarProfileFactor;
  AddProfile(far, 0);
}

void KernelModel::AddProfile(const Size& size, double weight) {
  Profile& profile = profiles_.emplace_back(Profile{.size = size, .weight = weight});
  for (const auto& [spec, group] : groups_) {
    if (!group.fit) continue;
    const LogTimeEstimate estimate = At(group, size);
    if (estimate.variance > kMaxReferenceVariance && !group.fit->curve.HasRun(size)) continue;
    profile.entries.push_back({spec, estimate, spec->Roofline(size).log_seconds});
  }
}

}  // namespace encke::predictors
