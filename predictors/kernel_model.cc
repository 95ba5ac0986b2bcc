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
constexpr size_t kMaxComparedTwins = 16;
constexpr size_t kMaxProfiles = 8;
// The cost of choosing profiles is quadratic in this.
constexpr size_t kMaxSurveyed = 128;
constexpr double kFarther = 64;
// A run that was predicted within this relative error does not by itself cause a new fit.
constexpr double kForeseen = 0.05;
// The scaling model is searched for again after 25% more runs, or this many, whichever is fewer.
constexpr uint64_t kMaxRunsPerSearch = 64;
constexpr absl::Duration kQuickFit = absl::Microseconds(300);
constexpr absl::Duration kProvisionalFit = absl::Microseconds(100);

// The models with the most runs, in descending order.
std::vector<ModelPtr> Pooled(const KernelModel::Family& family) {
  std::vector<ModelPtr> pooled(std::min(family.models.size(), kMaxPooledDevices));
  std::ranges::partial_sort_copy(
      std::views::values(family.models), pooled, [](const ModelPtr& a, const ModelPtr& b) {
        return a->runs() != b->runs() ? a->runs() > b->runs() : a->device() < b->device();
      });
  return pooled;
}

void Tally(auto& counts, auto key, int change) {
  counts[key] += change;
  if (counts[key] == 0) counts.erase(key);
}

// Whether the runs after the first `known_runs` justify a new fit.
bool TellsMore(const KernelModel::Family& family, const v1::Model& model, uint64_t known_runs) {
  if (!family.fit || std::bit_width(model.runs()) != std::bit_width(known_runs) ||
      model.runs() / kMaxRunsPerSearch != known_runs / kMaxRunsPerSearch) {
    return true;
  }
  const auto count = std::min<uint64_t>(model.runs() - known_runs, model.sample_size());
  return std::any_of(model.sample().end() - count, model.sample().end(), [&](const auto& run) {
    return std::abs(run.predicted_seconds() / run.seconds() - 1) > kForeseen ||
           !family.fit->curve.HasRun(Size::Of(run.workload()));
  });
}

}  // namespace

void KernelModel::Count(Family& family, const v1::Model& model, int sign) {
  runs_ += sign * model.runs();
  total_seconds_ = std::max(0.0, total_seconds_ + sign * model.total_seconds());
  family.sampled += sign * model.sample_size();
  for (const v1::Model::Run& run : model.sample()) {
    Tally(shapes_, ShapeOf(run.workload()), sign);
    Tally(family.workloads, IdentityOf(run.workload()), sign);
  }
}

bool KernelModel::Learn(const DeviceSpec& spec, v1::Model model) {
  Family& family = families_[&spec];
  ModelPtr& kept = family.models[model.device()];
  const v1::Model& known = kept ? *kept : v1::Model::default_instance();
  const bool continued =
      known.runs() > 0 && model.runs() >= known.runs() &&
      (model.runs() > known.runs() || model.total_seconds() == known.total_seconds());
  if (!continued) searched_at_runs_ = 0;
  if (!continued && kept) tuned_at_runs_ = 0;
  if (!continued || TellsMore(family, model, known.runs())) stale_ = family.stale = true;
  family.changed.insert(model.device());
  Count(family, model, 1);
  Count(family, known, -1);
  kept = std::make_shared<v1::Model>(std::move(model));
  return continued;
}

void KernelModel::Forget(const DeviceSpec& spec, const std::string& device) {
  Family& family = families_.at(&spec);
  Count(family, *family.models.at(device), -1);
  family.models.erase(device);
  family.changed.erase(device);
  if (family.fit && family.fit->offsets.contains(device)) {
    auto fit = std::make_shared<FamilyFit>(*family.fit);
    fit->offsets.erase(device);
    family.fit = std::move(fit);
  }
  stale_ = family.stale = true;
  searched_at_runs_ = 0;
  tuned_at_runs_ = std::min(tuned_at_runs_, runs_);
  if (!family.models.empty()) return;
  families_.erase(&spec);
  Survey();
}

const KernelModel::Family* KernelModel::On(const DeviceSpec* spec) const {
  // Comparing addresses is quicker than the map's own search, which compares long names.
  for (const auto& [hardware, family] : families_) {
    if (hardware == spec) return &family;
  }
  return nullptr;
}

int KernelModel::RunsWithShape(uint32_t shape) const {
  const auto found = shapes_.find(shape);
  return found == shapes_.end() ? 0 : found->second;
}

LogTimeEstimate KernelModel::At(const Family& family, const Size& size) const {
  const Curve& curve = family.fit->curve;
  if (!residuals_ || !family.source || curve.HasRun(size)) return curve.At(size);
  return curve.At(size, residuals_->At(*family.source, size));
}

bool KernelModel::DueForSearch() const {
  return runs_ > searched_at_runs_ + std::min(searched_at_runs_ / 4, kMaxRunsPerSearch);
}

size_t KernelModel::Workloads() const {
  size_t workloads = 0;
  for (const auto& [spec, family] : families_) workloads += family.workloads.size();
  return workloads;
}

// Tuning is due after 50% more runs, or after 25% more workloads, as when a device joins.
bool KernelModel::DueForTuning() const {
  return !hyperparameters_ || runs_ > tuned_at_runs_ + tuned_at_runs_ / 2 ||
         Workloads() > tuned_at_workloads_ + tuned_at_workloads_ / 4;
}

absl::Duration KernelModel::Effort() const {
  double microseconds = 0;
  size_t all = 0;
  for (const auto& [spec, family] : families_) {
    const size_t knots = std::min<size_t>(family.workloads.size(), kMaxSampledRuns);
    const size_t points = std::min<size_t>(family.sampled, kMaxPooledDevices * kMaxSampledRuns);
    microseconds += 2 + (DueForSearch() ? 30 * knots : 0) +
                    (family.stale ? 20 + knots * knots + 2 * (points + family.models.size()) : 0);
    all += knots;
  }
  // Most kernels have one size argument, and so no residual model.
  return absl::Microseconds(microseconds) +
         (hyperparameters_ ? ResidualModel::Effort(all, DueForTuning()) : absl::ZeroDuration());
}

bool KernelModel::FitsQuickly() const {
  const size_t workloads = Workloads();
  // A search may try thousands of scaling models, even on a few runs.
  const bool long_search = DueForSearch() && workloads > families_.size();
  // Any new workload may be the one that calls for a residual model.
  const absl::Duration residuals = ResidualModel::Effort(workloads, /*tune=*/true);
  return !long_search && Effort() + residuals <= kQuickFit;
}

FitInput KernelModel::BeginFit(const Floors& floors) {
  FitInput input{.scaling = scaling_, .search = DueForSearch()};
  if (input.search) searched_at_runs_ = runs_;
  if (DueForTuning()) {
    tuned_at_runs_ = runs_;
    tuned_at_workloads_ = Workloads();
  } else {
    input.hyperparameters = hyperparameters_;
  }
  for (auto& [spec, family] : families_) {
    FitInput::Family& part = input.families.emplace_back(FitInput::Family{
        .hardware = spec->hardware, .fit = family.fit, .stale = std::exchange(family.stale, {})});
    // A search may change the scaling model, and then every group is fitted again.
    if (!part.stale && !input.search) continue;
    part.pooled = Pooled(family);
    part.floor_seconds = floors.at(spec).seconds();
    if (family.models.size() <= kMaxComparedTwins) {
      for (const auto& [device, model] : family.models) part.compared.push_back(model);
    } else {
      for (const std::string& id : family.changed) part.compared.push_back(family.models.at(id));
    }
    if (part.stale) family.changed.clear();
  }
  stale_ = false;
  return input;
}

void KernelModel::EndFit(FitResult result) {
  scaling_ = result.scaling;
  residuals_ = std::move(result.residuals);
  hyperparameters_ = result.hyperparameters;
  for (auto& [spec, family] : families_) {
    const auto fitted =
        std::ranges::lower_bound(result.families, spec->hardware, {},
                                 [](const auto& one) -> const std::string& { return one.first; });
    family.source.reset();
    // A group that appeared after the fit began is still stale, and keeps any provisional fit.
    if (fitted == result.families.end() || fitted->first != spec->hardware) continue;
    family.fit = std::move(fitted->second);
    family.source = fitted - result.families.begin();
  }
  Survey();
}

absl::Duration KernelModel::FitNewFamilies(const Floors& floors) {
  absl::Duration effort;
  for (auto& [spec, family] : families_) {
    if (family.fit) continue;
    const ModelPtr model = Pooled(family)[0];
    if (guide_ == nullptr && effort == absl::ZeroDuration()) {
      scaling_ = ScalingModel::Usual(Size::Of(model->sample(0).workload()).counted);
    }
    family.fit =
        std::make_shared<FamilyFit>(FitProvisionally(scaling_, *model, floors.at(spec).seconds()));
    effort += kProvisionalFit;
  }
  if (effort > absl::ZeroDuration()) Survey();
  return effort;
}

void KernelModel::Survey() {
  guide_ = nullptr;
  std::map<std::pair<double, uint64_t>, const Size*> by_work;
  for (const auto& [spec, family] : families_) {
    if (!family.fit) continue;
    const std::vector<Curve::Knot>& knots = family.fit->curve.knots();
    if (guide_ == nullptr || knots.size() > guide_->fit->curve.knots().size()) guide_ = &family;
    for (const Curve::Knot& knot : knots) {
      by_work[{knot.log_work, knot.identity}] = &family.fit->points[knot.point].size;
    }
  }
  std::vector<std::pair<double, const Size*>> sizes;
  const size_t stride = 1 + by_work.size() / kMaxSurveyed;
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
  far.logs[factor - scaling_.exponents.begin()] += std::log(kFarther) / *factor;
  far.operations *= kFarther;
  far.traffic_bytes *= kFarther;
  AddProfile(far, 0);
}

void KernelModel::AddProfile(const Size& size, double weight) {
  Profile& profile = profiles_.emplace_back(Profile{.size = size, .weight = weight});
  for (const auto& [spec, family] : families_) {
    if (!family.fit) continue;
    const LogTimeEstimate belief = At(family, size);
    if (belief.doubt > kWitnessDoubt && !family.fit->curve.HasRun(size)) continue;
    profile.entries.push_back({spec, belief, spec->Estimate(size).log_seconds});
  }
}

}  // namespace encke::predictors
