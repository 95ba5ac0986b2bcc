#include "predictors/model_set.h"

#include <algorithm>
#include <cmath>

#include "predictors/interval.h"
#include "predictors/record.h"

namespace encke::predictors {
namespace {

constexpr int kCooldownFactor = 20;
constexpr absl::Duration kLongestCooldown = absl::Seconds(1);
// When long fits are deferred, a prediction spends at most about this on other kernels' quick fits.
constexpr absl::Duration kEffortForOthers = absl::Microseconds(500);
// The cost of comparing two profiles on one reference device.
constexpr absl::Duration kComparisonEffort = absl::Nanoseconds(30);
// Other kernels' fits change an inference only slowly, so it is kept for this many of them.
constexpr uint64_t kFitsPerInference = 64;
// Devices are compared on up to kMaxCompared of the kMaxConsidered kernels that ran last.
constexpr size_t kMaxCompared = 48;
constexpr size_t kMaxConsidered = 1024;
// An estimate with no more than this variance is not mixed with weaker evidence.
constexpr double kConfidentVariance = 0.25 * 0.25;
constexpr double kInferredNoise = 0.25 * 0.25;
// The standard deviation of two devices' log ratio, per unit of log time beyond the known points.
constexpr double kRatioExtrapolation = 0.3;
// A kernel's first run on a device is often unlike the next.
constexpr double kFirstRunDeviation = 0.5;
constexpr double kNewestBuildWeight = 0.5;
constexpr int kRecentRuns = 16;
// From a nanosecond to a few centuries.
constexpr double kLogLimit = 23;

// Mixes in `weaker` by inverse-variance weighting. Returns whether it got the greater weight.
bool Blend(LogTimeEstimate& estimate, const LogTimeEstimate& weaker) {
  const double uncertain = estimate.variance - kConfidentVariance;
  const double part = uncertain / (uncertain + weaker.variance);
  estimate.log_seconds += part * (weaker.log_seconds - estimate.log_seconds);
  estimate.variance -= part * uncertain;
  return part > 0.5;
}

double BoundedSeconds(double log_seconds) {
  return std::exp(std::clamp(log_seconds, -kLogLimit, kLogLimit));
}

// The median of the device's latest runs of this workload, as a logarithm.
std::optional<double> LatestRuns(const v1::Model& model, const Size& size) {
  constexpr size_t kRuns = 3;
  std::vector<double> runs;
  for (int i = model.sample_size() - 1; i >= 0 && runs.size() < kRuns; --i) {
    const v1::Model::Run& run = model.sample(i);
    if (IdentityOf(run.workload()) == size.identity) runs.push_back(LikelyLogSeconds(model, run));
  }
  return runs.empty() ? std::nullopt : std::optional(Median(std::move(runs)));
}

// Whether the latest run is an early one and far from its prediction. Until that run is fitted, the
// same mistake would be repeated. Later surprises are mostly noise, and can wait.
bool HasEarlySurprise(const v1::Model& model) {
  constexpr uint64_t kEarlyRuns = 32;
  constexpr double kFactor = 2;
  if (model.runs() > kEarlyRuns || model.sample().empty()) return false;
  const v1::Model::Run& run = *model.sample().rbegin();
  return run.predicted_seconds() > 0 &&
         std::abs(std::log(run.seconds() / run.predicted_seconds())) > std::log(kFactor);
}

}  // namespace

const char* BasisName(Basis basis) {
  constexpr std::array kNames = {"specification", "calibration", "history on another device",
                                 "history at another size", "history"};
  return kNames[static_cast<int>(basis)];
}

absl::Duration CooldownAfter(absl::Duration effort) {
  return std::min(kCooldownFactor * effort, kLongestCooldown);
}

const DeviceSpec& ModelSet::Intern(const DeviceSpec& spec) const {
  const auto [known, added] = specs_.try_emplace(spec.hardware, spec);
  if (added) overheads_.try_emplace(&known->second);
  return known->second;
}

void ModelSet::AddDevice(const DeviceSpec& spec) {
  const DeviceSpec& hardware = Intern(spec);
  if (spec.source > hardware.source) {
    specs_[spec.hardware] = spec;
    biases_.clear();
    ++fits_;
  }
  if (spec.source != DeviceSpec::Source::kCalibration) return;
  overheads_[&hardware].NoteEmptyLaunch(spec.rates.launch_seconds());
}

void ModelSet::Learn(v1::Model model) {
  const DeviceSpec spec = DeviceSpec::Of(model);
  AddDevice(spec);
  const DeviceSpec& hardware = Intern(spec);
  for (const v1::Model::Run& run : model.sample()) {
    overheads_[&hardware].NoteRun(IdentityOf(run.workload()), run.seconds());
  }
  Entry& entry = kernels_[model.kernel()];
  entry.kernel = model.kernel();
  const DeviceSpec*& before = entry.specs[model.device()];
  if (before != nullptr && before != &hardware) entry.model.Forget(*before, model.device());
  if (std::exchange(before, &hardware) != &hardware) {
    if (const double seconds = model.build_seconds(); seconds > 0) {
      double& mean = builds_.try_emplace(&hardware, seconds).first->second;
      mean = std::lerp(mean, seconds, kNewestBuildWeight);
    }
  }
  const bool surprised = HasEarlySurprise(model);
  const bool continued = entry.model.Learn(hardware, std::move(model));
  if (!continued || (surprised && entry.model.stale())) entry.changed_at = learned_ + 1;
  // Queue the fit now: if it waited for the next prediction, that would always lack this run.
  if (entry.model.stale() && MustDefer(entry)) {
    queue_.Add(entry.kernel, continued ? FitPriority::kNewRuns : FitPriority::kUnused);
  }
  recency_.erase(entry.learned_at);
  recency_[entry.learned_at = ++learned_] = &entry;
}

void ModelSet::Forget(const std::string& kernel, const std::string& device) {
  const auto found = kernels_.find(kernel);
  if (found == kernels_.end()) return;
  Entry& entry = found->second;
  const auto spec = entry.specs.extract(device);
  if (spec.empty()) return;
  entry.model.Forget(*spec.mapped(), device);
  entry.changed_at = ++learned_;
  if (!entry.specs.empty()) return;
  queue_.Remove(kernel);
  if (fitting_ && fitting_->entry == &entry) fitting_->entry = nullptr;
  recency_.erase(entry.learned_at);
  kernels_.erase(found);
}

const KernelModel* ModelSet::Find(const std::string& kernel) const {
  const auto found = kernels_.find(kernel);
  return found == kernels_.end() ? nullptr : &found->second.model;
}

const v1::Model* ModelSet::Find(const std::string& kernel, const DeviceSpec& spec) const {
  const KernelModel* models = Find(kernel);
  const KernelModel::Group* group = models == nullptr ? nullptr : models->On(&Intern(spec));
  if (group == nullptr) return nullptr;
  const auto found = group->models.find(spec.id);
  return found == group->models.end() ? nullptr : found->second.get();
}

double ModelSet::UsualBuildSeconds(const DeviceSpec& spec) const {
  const auto seen = builds_.find(&Intern(spec));
  if (seen != builds_.end()) return seen->second;
  return spec.rates.build_seconds() + spec.rates.shape_build_seconds();
}

bool ModelSet::MustDefer(const Entry& entry) const {
  return deferring_ && ((fitting_ && fitting_->entry == &entry) || !entry.model.FitsQuickly());
}

void ModelSet::NoteFit(Entry& entry) const {
  entry.inferences.clear();
  biases_.clear();
  ++fits_;
}

void ModelSet::Refit(Entry& entry) const {
  if (!MustDefer(entry)) {
    effort_ += entry.model.Effort();
    entry.model.EndFit(Fit(entry.model.BeginFit(overheads_)));
    entry.fitted_at = learned_;
    queue_.Remove(entry.kernel);
    return NoteFit(entry);
  }
  if (entry.model.stale()) {
    queue_.Add(entry.kernel, entry.urgent() ? FitPriority::kAwaited : FitPriority::kNewRuns);
  }
  const absl::Duration effort = entry.model.FitNewGroups(overheads_);
  effort_ += effort;
  if (effort > absl::ZeroDuration()) NoteFit(entry);
}

void ModelSet::DeferLongFits() {
  deferring_ = true;
  for (auto next = recency_.rbegin(); next != recency_.rend(); ++next) {
    const Entry& entry = *next->second;
    if (entry.model.stale() && MustDefer(entry)) queue_.Add(entry.kernel, FitPriority::kUnused);
  }
}

std::optional<ModelSet::DeferredFit> ModelSet::BeginFit(FitPriority least) {
  const std::optional<std::string> kernel = fitting_ ? std::nullopt : queue_.Take(least);
  if (!kernel) return std::nullopt;
  Entry& entry = kernels_.at(*kernel);
  fitting_ = {&entry, learned_};
  const absl::Duration effort = entry.model.Effort();
  return DeferredFit{entry.model.BeginFit(overheads_), effort};
}

void ModelSet::EndFit(FitResult result) {
  const auto [entry, version] = *std::exchange(fitting_, std::nullopt);
  if (entry == nullptr) return;
  // Other kernels' inferences were made without this kernel's new model, so expire them.
  if (entry->urgent()) fits_ += kFitsPerInference;
  entry->model.EndFit(std::move(result));
  entry->fitted_at = version;
  NoteFit(*entry);
}

bool ModelSet::CatchUp(const std::string& kernel, uint64_t version) const {
  const auto found = kernels_.find(kernel);
  if (found == kernels_.end()) return true;
  const Entry& entry = found->second;
  if (!deferring_ || entry.fitted_at >= version) return true;
  if (fitting_ && fitting_->entry == &entry) return false;
  if (entry.model.stale()) queue_.Add(kernel, FitPriority::kAwaited);
  return !entry.model.stale();
}

void ModelSet::StartCooldown(absl::Time now) const {
  // Urgent fits do not extend a cooldown, or a stream of new models would starve the old ones.
  const absl::Duration effort = std::exchange(effort_, {});
  if (effort == absl::ZeroDuration() || now < cooldown_until_) return;
  cooldown_until_ = now + CooldownAfter(effort);
}

std::vector<const Profile*> ModelSet::OtherProfiles(const Entry* entry,
                                                    const DeviceSpec& hardware) const {
  std::vector<const Profile*> profiles;
  size_t considered = 0, compared = 0;
  for (auto next = recency_.rbegin(); next != recency_.rend(); ++next) {
    Entry& other = *next->second;
    if (++considered > kMaxConsidered || compared == kMaxCompared) break;
    if (&other == entry || other.model.On(&hardware) == nullptr) continue;
    ++compared;
    // Another kernel is fitted for this prediction only if its own fit is urgent.
    if (other.urgent() && (!deferring_ || effort_ < kEffortForOthers)) {
      Refit(other);
    } else if (other.urgent() && other.model.stale()) {
      queue_.Add(other.kernel, FitPriority::kAwaited);
    }
    for (const Profile& profile : other.model.profiles()) {
      if (profile.weight > 0) profiles.push_back(&profile);
    }
  }
  return profiles;
}

// The base group's curve gives the shape. The ratio to it is interpolated between inferred points.
std::optional<LogTimeEstimate> ModelSet::FromOtherDevices(Entry& entry, const DeviceSpec& hardware,
                                                          const Size& size) const {
  const auto base_at = [&](const Size& at) {
    return entry.model.At(*entry.model.base_group(), at);
  };
  const auto [place, added] = entry.inferences.try_emplace(&hardware);
  std::vector<Inference>& inferences = place->second;
  if (added) {
    const std::vector<const Profile*> others = OtherProfiles(&entry, hardware);
    if (entry.inferences.size() == 1) entry.inferred_at = fits_;
    for (const Profile& profile : entry.model.profiles()) {
      effort_ += kComparisonEffort * static_cast<int64_t>(others.size() * profile.entries.size());
      if (const auto inferred = InferAcrossDevices(profile, hardware, others)) {
        inferences.push_back({profile.size.identity, base_at(profile.size), *inferred});
      }
    }
    std::ranges::stable_sort(inferences, {},
                             [](const Inference& one) { return one.base.log_seconds; });
  }
  if (inferences.empty()) return std::nullopt;
  const auto same = std::ranges::find(inferences, size.identity, &Inference::identity);
  if (same != inferences.end()) return same->inferred;

  LogTimeEstimate estimate = base_at(size);
  const auto next = std::ranges::partition_point(inferences, [&](const Inference& one) {
    return one.base.log_seconds < estimate.log_seconds;
  });
  const Inference& below = next == inferences.begin() ? *next : next[-1];
  const Inference& above = next == inferences.end() ? below : *next;
  const double span = above.base.log_seconds - below.base.log_seconds;
  const double part = span > 0 ? (estimate.log_seconds - below.base.log_seconds) / span : 0;
  const double beyond = span > 0 ? 0 : estimate.log_seconds - below.base.log_seconds;
  estimate.log_seconds += std::lerp(below.inferred.log_seconds - below.base.log_seconds,
                                    above.inferred.log_seconds - above.base.log_seconds, part);
  estimate.variance =
      std::lerp(below.inferred.variance, above.inferred.variance, part) +
      Square(kRatioExtrapolation * beyond) +
      std::max(0.0, estimate.variance - std::lerp(below.base.variance, above.base.variance, part));
  return estimate;
}

LogTimeEstimate ModelSet::FromRates(const DeviceSpec& spec, const DeviceSpec& hardware,
                                    const Size& size) const {
  LogTimeEstimate estimate = spec.Roofline(size);
  if (!size.counted) return estimate;
  auto known = biases_.find(&hardware);
  if (known == biases_.end()) {
    const std::optional<LogTimeEstimate> bias = BiasOf(hardware, OtherProfiles(nullptr, hardware));
    known = biases_.emplace(&hardware, bias).first;
  }
  if (!known->second) return estimate;
  const double share = 1 - spec.rates.launch_seconds() / std::exp(estimate.log_seconds);
  estimate.log_seconds += std::log1p(share * std::expm1(known->second->log_seconds));
  if (!size.guessed) estimate.variance = known->second->variance;
  return estimate;
}

std::pair<LogTimeEstimate, Basis> ModelSet::FromHistory(const Entry& entry,
                                                        const KernelModel::Group& group,
                                                        const DeviceSpec& spec,
                                                        const Size& size) const {
  LogTimeEstimate estimate = entry.model.At(group, size);
  estimate.log_seconds += group.fit->OffsetOf(spec.id);
  if (group.fit->curve.HasRun(size)) return {estimate, Basis::kHistory};
  // A workload that the fit does not yet include is predicted from the device's own runs of it.
  if (entry.fitted_at < entry.learned_at) {
    const auto own = group.models.find(spec.id);
    const auto runs = own == group.models.end() ? std::nullopt : LatestRuns(*own->second, size);
    if (runs)
      return {{*runs, std::min(estimate.variance, kConfidentVariance), estimate.noise},
              Basis::kHistory};
  }
  return {estimate, Basis::kOtherSize};
}

Prediction ModelSet::Predict(const std::string& kernel, const DeviceSpec& spec, const Size& size,
                             absl::Time now) const {
  const DeviceSpec& hardware = Intern(spec);
  std::optional<LogTimeEstimate> estimate;
  Basis basis = Basis::kSpecification;
  std::span<const Point> points;
  double offset = 0, widening = 0;
  const auto uncertain = [&] { return !estimate || estimate->variance > kConfidentVariance; };
  const auto mix_in = [&](const LogTimeEstimate& weaker, Basis weaker_basis) {
    if (!estimate || Blend(*estimate, weaker)) basis = weaker_basis;
    if (!estimate) estimate = {weaker.log_seconds, weaker.variance, kInferredNoise};
  };
  if (const auto found = kernels_.find(kernel); found != kernels_.end()) {
    Entry& entry = found->second;
    const bool cooled_down = now >= cooldown_until_;
    if (entry.urgent() || (cooled_down && entry.model.stale())) Refit(entry);
    if (cooled_down && fits_ > entry.inferred_at + kFitsPerInference) entry.inferences.clear();
    if (const KernelModel::Group* group = entry.model.On(&hardware)) {
      std::tie(estimate, basis) = FromHistory(entry, *group, spec, size);
      offset = group->fit->OffsetOf(spec.id);
      points = group->fit->points;
      widening = group->fit->widening;
    }
    if (const auto inferred =
            uncertain() ? FromOtherDevices(entry, hardware, size) : std::nullopt) {
      mix_in(*inferred, Basis::kOtherDevice);
    }
  }
  // Nominal rates are not mixed into an estimate that rests on measured runs.
  const bool calibrated = spec.source == DeviceSpec::Source::kCalibration;
  if (!estimate || (calibrated && uncertain())) {
    mix_in(FromRates(spec, hardware, size),
           calibrated ? Basis::kCalibration : Basis::kSpecification);
  }
  if (!points.empty()) estimate->variance += Square(kFirstRunDeviation / std::ssize(points));
  StartCooldown(now);
  Interval interval = Interval::Around(*estimate, basis < Basis::kOtherSize ? 0 : widening);
  interval.LimitToRuns(points, size, offset);
  return {BoundedSeconds(interval.centre), BoundedSeconds(interval.low),
          BoundedSeconds(interval.high), std::sqrt(estimate->variance), basis};
}

v1::ModelSummary ModelSet::Summarise(const v1::Model& model) const {
  Entry& entry = kernels_.at(model.kernel());
  if (entry.urgent() || entry.model.stale()) Refit(entry);
  v1::ModelSummary summary;
  *summary.mutable_model() = model;
  summary.set_law(entry.model.scaling().ToString());
  std::vector<double> errors;
  for (int i = model.sample_size() - 1; i >= 0 && errors.size() < kRecentRuns; --i) {
    const v1::Model::Run& run = model.sample(i);
    if (run.predicted_seconds() > 0) {
      errors.push_back(std::abs(run.predicted_seconds() / run.seconds() - 1));
    }
  }
  summary.set_recent_error(errors.empty()
                               ? entry.model.On(entry.specs.at(model.device()))->fit->curve.error()
                               : Median(std::move(errors)));
  return summary;
}

}  // namespace encke::predictors
