#include "broker/placement/matchmaker.h"

#include "base/status.h"
#include "broker/changes.h"
#include "broker/requests.h"
#include "proto/schema.h"

namespace encke::broker {

// How soon to plan again after a job has passed up a free device to wait for a busy one.
constexpr absl::Duration kReconsiderAfter = absl::Milliseconds(25);

void Matchmaker::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const std::string& type = tuple.type();
  if (type == schema::kKernel) {
    if (Written(change)) {
      kernels_[tuple.key()] =
          std::make_shared<KernelFacts>(KernelFacts::Of(schema::Body<v1::Kernel>(tuple)));
    }
    if (Gone(change)) kernels_.erase(tuple.key());
  }
  devices_changed_ |= pool_.Observe(change);
  if (devices_changed_ || type == schema::kModel || type == schema::kCopy) PlaceSoon();
}

void Matchmaker::Refresh(absl::Time now) {
  if (std::exchange(devices_changed_, false)) backlog_.UpdateEligibility(now);
}

std::vector<BacklogPlanner::Placement> Matchmaker::Place(absl::Time now) {
  BacklogPlanner::Plan plan = PlannerAt(now).Place();
  next_placement_ = plan.provisional ? now + kReconsiderAfter : absl::InfiniteFuture();
  return std::move(plan.placements);
}

v1::Decision Matchmaker::PlaceSpeculative(const SchedulingClass& job_class,
                                          const v1::Request& request,
                                          const JobPlanner::Straggler& straggler,
                                          absl::Time now) const {
  return JobPlanner(pool_, catalog_, now)
      .DecideSpeculative({job_class, Eligibility::Of(job_class, pool_), Work::Of(request)},
                         straggler);
}

bool Matchmaker::Occupy(const std::string& key, const v1::Request& request,
                        const v1::Decision& decision, uint64_t position, absl::Time now) {
  PoolDevice& device = *pool_.Find(decision.chosen());
  const uint32_t variant = decision.implementation().variant();
  const std::string& kernel =
      variant == 0 ? request.kernel() : request.variants(static_cast<int>(variant) - 1).kernel();
  pool_.NoteAssigned(request.user(), kernel, variant, pool_.TotalsOf(CandidateKernels(request)),
                     device);
  if (device.description.kind() == v1::Device::FPGA) {
    device.Configure(ClassOf(request).variants[variant].configuration(), now);
  }
  Slot slot = SlotFor(key, position, decision, pool_.models().UsualBuildSeconds(device.spec));
  const bool brief = slot.brief;
  shares_.Charge(request.user(), slot.seconds);
  pool_.Enqueue(device, std::move(slot), now);
  return brief;
}

void Matchmaker::Release(const std::string& key, const std::string& device, absl::Time now) {
  if (PoolDevice* present = pool_.Find(device)) {
    shares_.Correct(schema::UserOf(key), pool_.Dequeue(*present, key, now));
  }
  PlaceSoon();
}

SchedulingClass Matchmaker::ClassOf(const v1::Request& request,
                                    std::vector<FailedAttempt> failed_attempts) const {
  const auto facts_of = [this](const std::string& hash) -> std::shared_ptr<const KernelFacts> {
    const auto kernel = kernels_.find(hash);
    return kernel == kernels_.end() ? std::make_shared<KernelFacts>() : kernel->second;
  };
  return SchedulingClass::Of(request, facts_of, std::move(failed_attempts));
}

absl::Status Matchmaker::CheckLaunch(const v1::Request& request) const {
  const SchedulingClass job_class = ClassOf(request);
  const Eligibility eligibility = Eligibility::Of(job_class, pool_);
  if (!eligibility.LaunchIsImpossible()) return absl::OkStatus();
  return Invalid("no device can launch this (", eligibility.WhyNone(),
                 "); make it smaller, or give --device-timeout to wait for a device that can");
}

}  // namespace encke::broker
