#include "broker/contexts/context_planner.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "broker/contexts/context_record.h"

namespace encke::broker {
namespace {

// A context that has not run yet is expected to make at least this many launches.
constexpr double kLeastLaunches = 100;
// A move must promise both of these, since a prediction for another device is uncertain.
constexpr double kMostTimeAfterMove = 2.0 / 3;
constexpr double kLeastSavedSeconds = 1;
// A lost worker is avoided for this long, by when its lease has ended or it is back.
constexpr absl::Duration kAvoidLostFor = absl::Seconds(15);

// A context is expected to go on as it has lately, for as long again as it has run. `measured` is
// the context itself, or an earlier run of its program.
v1::Workload ExpectedWorkload(const v1::ContextNeeds& needs, const v1::Context& measured,
                              std::string& kernel) {
  const v1::ContextUsage& usage = measured.usage();
  v1::Workload workload;
  double launches = 1;
  if (usage.launch_seconds() > 0) {
    kernel = usage.kernel();
    workload = usage.workload();
    launches = std::clamp(measured.busy_seconds() / usage.launch_seconds(), 1.0, 1e12);
  } else if (!needs.kernels().empty()) {
    const auto operations = [](const auto& use) { return use.workload().operations(); };
    const auto& heaviest = *std::ranges::max_element(needs.kernels(), {}, operations);
    kernel = heaviest.hash();
    workload = heaviest.workload();
    launches = std::clamp(static_cast<double>(needs.queued_launches()), kLeastLaunches, 1e12);
  }
  workload.set_launches(static_cast<uint64_t>(launches));
  return workload;
}

// To the planner, a context is a sequence with a step for each use of a kernel.
v1::Request AsRequest(const v1::Context& context, const v1::Context& measured) {
  const v1::ReserveRequest& asked = context.request();
  v1::Request request;
  request.set_user(context.user());
  *request.mutable_require() = asked.require();
  *request.mutable_prefer() = asked.prefer();
  request.set_no_port(asked.no_port() && !asked.needs().kernels().empty());
  *request.mutable_call()->mutable_workload() =
      ExpectedWorkload(asked.needs(), measured, *request.mutable_kernel());
  for (const v1::ContextNeeds::KernelUse& use : asked.needs().kernels()) {
    v1::Call& step = *request.mutable_call()->add_steps();
    step.set_kernel(request.kernels_size());
    request.add_kernels(use.hash());
    *step.mutable_launch() = use.launch();
    step.add_bindings()->set_local_bytes(use.local_bytes());
  }
  return request;
}

std::vector<FailedAttempt> DevicesToAvoid(const v1::Context& context, absl::Time now) {
  const auto failed_lately = [&](const v1::Decision& decision) {
    const absl::Time ended =
        absl::FromUnixMicros(decision.decided_unix_us()) + absl::Seconds(decision.actual_seconds());
    return decision.has_failure() && now < ended + kAvoidLostFor;
  };
  const bool avoids_lost = std::ranges::any_of(context.decisions(), failed_lately);
  std::vector<FailedAttempt> failed;
  for (const v1::ReserveRequest::FailedDevice& earlier : context.request().failed()) {
    const bool lost =
        earlier.kind() == v1::Failure::WORKER_LOST || earlier.kind() == v1::Failure::DEVICE;
    // A GPU with two runtimes may have refused the source, and now run the port.
    const bool present = IsReserved(context) &&
                         earlier.device() == context.reservation().device() &&
                         earlier.ported() == context.reservation().ported();
    if (present || (lost && !avoids_lost)) continue;
    failed.push_back(
        {.device = earlier.device(), .kind = earlier.kind(), .ported = earlier.ported()});
  }
  return failed;
}

SchedulingClass ClassOf(const Matchmaker& matchmaker, const v1::Context& context,
                        const v1::Request& request, absl::Time now) {
  SchedulingClass job_class = matchmaker.ClassOf(request, DevicesToAvoid(context, now));
  const v1::ContextNeeds& needs = context.request().needs();
  if (needs.kernels().empty()) {
    // Until it has a kernel, a context can use either API.
    KernelFacts facts{.native = {.api = v1::API_OPENCL}, .port = KernelNeeds{.api = v1::API_CUDA}};
    if (needs.api() == v1::API_CUDA) std::swap(facts.native, *facts.port);
    job_class.variants[0].facts = std::make_shared<KernelFacts>(std::move(facts));
  }
  job_class.is_context = true;
  job_class.for_jobs = context.for_jobs();
  job_class.total_bytes = std::max(needs.bytes(), IsReserved(context) ? context.bytes() : 0);
  job_class.largest_buffer_bytes = needs.largest_bytes();
  job_class.sent_bytes = job_class.total_bytes;
  // A context that moves goes by way of its client.
  if (IsReserved(context)) job_class.returned_bytes = job_class.total_bytes;
  return job_class;
}

}  // namespace

ContextPlanner::ContextPlanner(const Matchmaker& matchmaker, const BufferCatalog& catalog,
                               const v1::Context& context, absl::Time now,
                               const v1::Context* earlier_run)
    : context_(context), now_(now), pool_(matchmaker.pool()), planner_(pool_, catalog, now) {
  const v1::Request request = AsRequest(context, earlier_run != nullptr ? *earlier_run : context);
  job_class_ = ClassOf(matchmaker, context, request, now);
  eligibility_ = Eligibility::Of(job_class_, pool_);
  work_ = Work::Of(request);
  work_.context = KeyOf(context);
}

bool ContextPlanner::IsPresentPlace(const Candidate& candidate) const {
  const v1::Reservation& reservation = context_.reservation();
  return candidate.Covers(pool_.devices().at(reservation.device())) &&
         candidate.needs().api == reservation.api();
}

// Of a large class, only the members with the least load from contexts are worth estimating.
std::vector<CostEstimate> ContextPlanner::Estimates() {
  std::vector<Candidate> candidates;
  for (Candidate candidate : eligibility_.preferred) {
    std::vector<const PoolDevice*> devices = {candidate.device};
    if (std::exchange(candidate.for_class, false)) {
      devices.clear();
      for (const auto& [id, device] : candidate.device->device_class->members()) {
        devices.push_back(device);
      }
      std::ranges::stable_sort(devices, {}, [&](const PoolDevice* device) {
        return std::tuple(!device->contexts.contains(work_.context), device->ContextLoad(""),
                          device->free_at);
      });
      devices.resize(std::min(devices.size(), DeviceClass::kShortlist));
    }
    for (const PoolDevice* device : devices) {
      candidate.device = device;
      candidates.push_back(candidate);
    }
  }
  return planner_.Estimates(candidates, {job_class_, eligibility_, work_});
}

v1::Decision ContextPlanner::Place() {
  const JobToPlace job{job_class_, eligibility_, work_};
  if (eligibility_.preferred.empty()) return planner_.Decide(job);
  std::vector<CostEstimate> estimates = Estimates();
  const CostEstimate soonest = std::ranges::min(estimates, {}, &CostEstimate::mean_finish);
  if (context_.request().has_ended()) {
    std::erase_if(estimates, [&](const CostEstimate& estimate) {
      return estimate.device->spec.hardware != context_.hardware();
    });
  }
  if (estimates.empty()) return planner_.MakeDecision(soonest, job);
  CostEstimate best = std::ranges::min(estimates, {}, &CostEstimate::mean_finish);
  if (best != soonest)
    best.special_reason = "like the device that it lost, so that a replay agrees";
  return planner_.MakeDecision(best, job);
}

std::string ContextPlanner::WhyIneligible() const {
  const auto is_present = std::bind_front(&ContextPlanner::IsPresentPlace, this);
  if (std::ranges::any_of(eligibility_.preferred, is_present)) return "";
  const std::string& device = context_.reservation().device();
  if (std::ranges::any_of(eligibility_.passed_over, is_present)) {
    return absl::StrCat("another device than ", device, " meets the preference ",
                        eligibility_.preference);
  }
  for (const Rejection& rejection : eligibility_.rejected) {
    if (!rejection.candidate.Covers(pool_.devices().at(device))) continue;
    return absl::StrCat(device, " cannot keep it: ", rejection.reason);
  }
  return absl::StrCat("its kernels need another API of ", device);
}

std::string ContextPlanner::WhyFasterElsewhere() {
  std::vector<CostEstimate> estimates = Estimates();
  // Like devices differ in their predictions by noise, so only a crowd is a reason to swap them.
  const PoolDevice& present = pool_.devices().at(context_.reservation().device());
  if (present.ContextLoad(work_.context) == 0 && present.free_at <= now_) {
    std::erase_if(estimates, [&](const CostEstimate& estimate) {
      return estimate.device != &present && estimate.device->spec.hardware == present.spec.hardware;
    });
  }
  const auto here =
      std::ranges::find_if(estimates, std::bind_front(&ContextPlanner::IsPresentPlace, this));
  if (here == estimates.end() || !here->run.measured()) return "";
  const CostEstimate best = std::ranges::min(estimates, {}, &CostEstimate::mean_finish);
  if (best.mean_finish() > kMostTimeAfterMove * here->finish() ||
      best.mean_finish() > here->finish() - kLeastSavedSeconds) {
    return "";
  }
  return absl::StrCat("as much work again would take ", FormatSeconds(best.finish()), " on ",
                      best.device->description.id(), ", the move included, and ",
                      FormatSeconds(here->finish()), " on ", here->device->description.id());
}

}  // namespace encke::broker
