#include "predictors/kernel_model.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "predictors/search.h"
#include "predictors/shifts.h"

namespace encke::predictors {
namespace {

constexpr size_t kMaxPooledDevices = 8;
// Among more identical devices, one is compared with the rest again only when it has run again.
constexpr size_t kMaxComparedTwins = 16;
constexpr size_t kMaxProfiles = 8;
constexpr double kFarther = 64;
// A curve is no witness to a workload of which it is less sure than this.
constexpr double kWitnessDoubt = 0.5 * 0.5;
// A device differs from its twins if its latest runs do, by this much and beyond chance.
constexpr size_t kOffsetRuns = 8;
constexpr double kLeastOffset = 0.1;
// A run that was predicted this closely changes too little to be fitted at once.
constexpr double kForeseen = 0.05;
// The law is sought again after a quarter more runs, or this many.
constexpr uint64_t kMaxRunsPerSearch = 64;

std::vector<Point> PointsOf(const v1::Model& model, size_t latest = SIZE_MAX) {
  const size_t count = std::min<size_t>(model.sample_size(), latest);
  std::vector<Point> points;
  points.reserve(count);
  for (auto run = model.sample().end() - count; run != model.sample().end(); ++run) {
    points.push_back({Size::Of(run->workload()), std::log(run->seconds())});
  }
  return points;
}

// Those with most runs, first.
std::vector<const v1::Model*> Pooled(const KernelModel::Family& family) {
  std::vector<const v1::Model*> models;
  models.reserve(family.models.size());
  for (const auto& [device, model] : family.models) models.push_back(&model);
  const auto last = std::ranges::next(models.begin(), kMaxPooledDevices, models.end());
  std::partial_sort(models.begin(), last, models.end(), [](const v1::Model* a, const v1::Model* b) {
    return a->runs() != b->runs() ? a->runs() > b->runs() : a->device() < b->device();
  });
  models.erase(last, models.end());
  return models;
}

// 0 unless the points are clearly off the curve.
double OffsetFrom(const Curve& curve, std::span<const Point> points) {
  std::vector<double> misses;
  double variance = 0;
  for (auto point = points.rbegin(); point != points.rend(); ++point) {
    const Belief belief = curve.At(point->size);
    if (belief.doubt > kWitnessDoubt) continue;
    misses.push_back(point->log_seconds - belief.log_seconds);
    variance += belief.doubt + belief.scatter / kOffsetRuns;
    if (misses.size() == kOffsetRuns) break;
  }
  if (misses.size() < 3) return 0;
  const double offset = Median(misses);
  const double least = std::max(kLeastOffset, 3 * std::sqrt(variance / misses.size()));
  const size_t agreeing = std::ranges::count_if(
      misses, [&](double miss) { return std::abs(miss) > least && miss * offset > 0; });
  return 4 * agreeing >= 3 * misses.size() ? offset : 0;
}

// Whether the runs that follow `known_runs` are worth a fit.
bool TellsMore(const KernelModel::Family& family, const v1::Model& model, uint64_t known_runs) {
  if (!family.curve || std::bit_width(model.runs()) != std::bit_width(known_runs) ||
      model.runs() / kMaxRunsPerSearch != known_runs / kMaxRunsPerSearch) {
    return true;
  }
  const auto count = std::min<uint64_t>(model.runs() - known_runs, model.sample_size());
  return std::any_of(model.sample().end() - count, model.sample().end(), [&](const auto& run) {
    return std::abs(run.predicted_seconds() / run.seconds() - 1) > kForeseen ||
           !family.curve->HasRun(Size::Of(run.workload()));
  });
}

}  // namespace

void KernelModel::Count(const v1::Model& model, int sign) {
  runs_ += sign * model.runs();
  total_seconds_ = std::max(0.0, total_seconds_ + sign * model.total_seconds());
  for (const v1::Model::Run& run : model.sample()) {
    const uint32_t shape = ShapeOf(run.workload());
    auto& runs = shapes_[shape];
    runs += sign;
    if (runs == 0) shapes_.erase(shape);
  }
}

bool KernelModel::Learn(const Machine& machine, v1::Model model) {
  Family& family = families_[&machine];
  v1::Model& known = family.models[model.device()];
  const bool continued =
      known.runs() > 0 && model.runs() >= known.runs() &&
      (model.runs() > known.runs() || model.total_seconds() == known.total_seconds());
  if (!continued) searched_at_runs_ = 0;
  if (!continued || TellsMore(family, model, known.runs())) stale_ = family.stale = true;
  family.changed.insert(model.device());
  Count(known, -1);
  known = std::move(model);
  Count(known, 1);
  return continued;
}

void KernelModel::Forget(const Machine& machine, const std::string& device) {
  Family& family = families_.at(&machine);
  Count(family.models.at(device), -1);
  family.models.erase(device);
  family.offsets.erase(device);
  family.changed.erase(device);
  stale_ = family.stale = true;
  searched_at_runs_ = 0;
  if (!family.models.empty()) return;
  families_.erase(&machine);
  Survey();
}

const KernelModel::Family* KernelModel::On(const Machine* machine) const {
  // Comparing addresses is quicker than the map's own search, which compares long names.
  for (const auto& [hardware, family] : families_) {
    if (hardware == machine) return &family;
  }
  return nullptr;
}

int KernelModel::RunsWithShape(uint32_t shape) const {
  const auto found = shapes_.find(shape);
  return found == shapes_.end() ? 0 : found->second;
}

void KernelModel::Search() {
  std::vector<std::vector<Point>> devices;
  for (const auto& [machine, family] : families_) {
    for (const v1::Model* model : Pooled(family)) devices.push_back(PointsOf(*model));
  }
  Law law = ChooseLaw(devices);
  bool shifted = false;
  for (std::vector<Point>& points : devices) shifted |= RemoveShifts(law, points);
  if (shifted) law = ChooseLaw(devices);
  searched_at_runs_ = runs_;
  if (std::exchange(law_, law) == law) return;
  for (auto& [machine, family] : families_) family.stale = true;
}

void KernelModel::Fit(Family& family, double floor_seconds) const {
  const std::vector<const v1::Model*> pooled = Pooled(family);
  family.points = PointsOf(*pooled[0]);
  RemoveShifts(law_, family.points);
  family.curve = Curve::Fit(law_, family.points, floor_seconds);
  std::set<std::string> compared = std::exchange(family.changed, {});
  if (family.models.size() <= kMaxComparedTwins) {
    for (const auto& [device, model] : family.models) compared.insert(device);
  }
  family.offsets.erase(pooled[0]->device());
  // An imported model has never been steered.
  const auto steered = std::ranges::find_if(pooled, &v1::Model::widening);
  family.widening = steered == pooled.end() ? 0 : (*steered)->widening();
  family.stale = false;
  if (pooled.size() == 1) return;

  // The device with most runs sets the level, and the others are compared with it.
  for (const std::string& device : compared) {
    const v1::Model& model = family.models.at(device);
    family.offsets.erase(device);
    if (&model == pooled[0]) continue;
    const double offset = OffsetFrom(*family.curve, PointsOf(model, 2 * kOffsetRuns));
    if (offset != 0) family.offsets[device] = offset;
  }
  for (const v1::Model* model : std::span(pooled).subspan(1)) {
    std::vector<Point> points = PointsOf(*model);
    RemoveShifts(law_, points);
    if (const auto offset = family.offsets.find(model->device()); offset != family.offsets.end()) {
      for (Point& point : points) point.log_seconds -= offset->second;
    }
    family.points.insert(family.points.begin(), points.begin(), points.end());
  }
  family.curve = Curve::Fit(law_, family.points, floor_seconds);
}

void KernelModel::Survey() {
  guide_ = nullptr;
  std::map<std::pair<double, uint64_t>, const Size*> by_work;
  for (const auto& [machine, family] : families_) {
    if (!family.curve) continue;
    const std::vector<Curve::Knot>& knots = family.curve->knots();
    if (guide_ == nullptr || knots.size() > guide_->knots().size()) guide_ = &*family.curve;
    for (const Curve::Knot& knot : knots) {
      by_work[{knot.log_work, knot.identity}] = &family.points[knot.point].size;
    }
  }
  std::vector<std::pair<double, const Size*>> sizes;
  sizes.reserve(by_work.size());
  for (const auto& [key, size] : by_work) sizes.emplace_back(key.first, size);
  // The most crowded goes, and never the least or the largest.
  const auto gap = [&](size_t i) { return sizes[i + 1].first - sizes[i - 1].first; };
  while (sizes.size() > kMaxProfiles) {
    size_t crowded = 1;
    for (size_t i = 2; i + 1 < sizes.size(); ++i) crowded = gap(i) < gap(crowded) ? i : crowded;
    sizes.erase(sizes.begin() + crowded);
  }
  profiles_.clear();
  for (const auto& [log_work, size] : sizes) AddProfile(*size, 1.0 / sizes.size());
  const auto factor = std::ranges::max_element(law_.exponents);
  if (sizes.empty() || *factor <= 0) return;
  Size far = *sizes.back().second;
  far.identity = 0;
  far.logs[factor - law_.exponents.begin()] += std::log(kFarther) / *factor;
  far.operations *= kFarther;
  far.traffic_bytes *= kFarther;
  AddProfile(far, 0);
}

void KernelModel::AddProfile(const Size& size, double weight) {
  Profile& profile = profiles_.emplace_back(Profile{.size = size, .weight = weight});
  for (const auto& [machine, family] : families_) {
    if (!family.curve) continue;
    const Belief belief = family.curve->At(size);
    if (belief.doubt > kWitnessDoubt && !family.curve->HasRun(size)) continue;
    profile.entries.push_back({machine, belief, machine->Estimate(size).log_seconds});
  }
}

absl::Duration KernelModel::Refit(const absl::flat_hash_map<const Machine*, Floor>& floors) {
  const bool search =
      runs_ > searched_at_runs_ + std::min(searched_at_runs_ / 4, kMaxRunsPerSearch);
  if (search) Search();
  double microseconds = 0;
  for (auto& [machine, family] : families_) {
    const bool fit = family.stale;
    if (fit) Fit(family, floors.at(machine).seconds());
    const auto knots = static_cast<double>(family.curve->knots().size());
    microseconds +=
        2 + (search ? 30 * knots : 0) +
        (fit ? 20 + Square(knots) + 2.0 * (family.points.size() + family.models.size()) : 0);
  }
  Survey();
  stale_ = false;
  return absl::Microseconds(microseconds);
}

}  // namespace encke::predictors
