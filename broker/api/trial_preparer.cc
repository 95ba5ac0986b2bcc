#include "broker/api/trial_preparer.h"

#include "base/clock.h"
#include "base/status.h"
#include "broker/api/tuning_search.h"
#include "broker/jobs/tuning_request.h"
#include "proto/runtimes.h"
#include "proto/schema.h"
#include "proto/tuning.h"

namespace encke::broker {
namespace {

// Each takes a read of the source, and the caller's wait has a deadline.
constexpr int kMaxDropsInSearch = 8;

void ReplaceDefines(const std::vector<std::string>& defines, v1::KernelSource& source) {
  auto& all = *source.mutable_defines();
  for (const std::string& define : defines) {
    const std::string start = define.substr(0, define.find('=') + 1);
    const auto found =
        std::ranges::find_if(all, [&](const auto& one) { return one.starts_with(start); });
    (found != all.end() ? *found : *all.Add()) = define;
  }
}

}  // namespace

struct TrialPreparer::Search : Order {
  // Parsed on the other thread.
  std::optional<tuning::Space> space;
  int drops = 0;
};

void TrialPreparer::Prepare(Order order) {
  Suggest(std::make_shared<Search>(Search{std::move(order)}));
}

void TrialPreparer::Suggest(const SearchPtr& search) {
  search->claim->stage = TrialClaim::Stage::kSearching;
  const DevicePool& pool = core_.Settle(Now()).pool();
  const TuningTarget& target = search->place.target;
  const auto device = pool.devices().find(search->place.device);
  const v1::Runtime* runtime =
      device == pool.devices().end()
          ? nullptr
          : schema::RuntimeFor(device->second.description, target.blank.api());
  if (runtime == nullptr)
    return Finish(search, absl::FailedPreconditionError("the device has left"));
  const SearchInput input(pool.tunings(), search->request, target, claims_.IndexesFor(target),
                          schema::MaxGroupSize(*runtime, /*required=*/true));
  background_.Run([this, search, input]() -> rpc::Background::Continuation {
    if (background_.stopping()) return nullptr;
    if (!search->space) {
      absl::StatusOr<tuning::Space> space = tuning::Space::Parse(search->request.tuning().space());
      if (!space.ok()) return [=, this] { Finish(search, space.status()); };
      search->space = *std::move(space);
    }
    return [this, search, index = input.Suggest(*search->space)] {
      index ? Read(search, *index) : Finish(search, v1::PreparedTrial::EXHAUSTED);
    };
  });
}

void TrialPreparer::Read(const SearchPtr& search, uint32_t index) {
  // An identical device's search began from the same runs.
  if (std::ranges::count(claims_.IndexesFor(search->place.target), index) > 0)
    return Suggest(search);
  search->claim->stage = TrialClaim::Stage::kReading;
  v1::Configuration& configuration = search->claim->configuration = {};
  configuration.set_index(index);
  configuration.set_name(search->space->NameOf(index));
  const tuplespace::TuplePtr first = core_.space().Find(schema::kKernel, search->request.kernel());
  if (!first) return Finish(search, absl::NotFoundError("the kernel has expired; send the source"));
  v1::KernelSource source = schema::Body<v1::Kernel>(*first).source();
  ReplaceDefines(search->space->DefinesOf(index), source);
  kernels_.Prepare(search->who, std::move(source), /*callback_bytes=*/0,
                   std::bind_front(&TrialPreparer::Check, this, search));
}

void TrialPreparer::Check(const SearchPtr& search,
                          const absl::StatusOr<v1::PreparedKernel>& prepared) {
  TrialClaim& claim = *search->claim;
  const auto bind = [&]() -> absl::StatusOr<v1::Configuration> {
    ENCKE_TRY(prepared.status());
    if (!prepared->wanted().empty()) {
      return Invalid("it includes ", prepared->wanted(0).spelling(), ", which the first does not");
    }
    core_.Settle(Now());
    return Bind(search->request, search->place, *search->space, claim.configuration.index(),
                prepared->hash());
  };
  absl::StatusOr<v1::Configuration> bound = bind();
  if (bound.ok()) {
    claim.configuration = *std::move(bound);
    claim.stage = TrialClaim::Stage::kReady;
    return search->callback(v1::PreparedTrial::READY);
  }
  if (!absl::IsInvalidArgument(bound.status())) return Finish(search, bound.status());
  v1::Trial::Outcome outcome;
  outcome.set_dropped(std::string(bound.status().message()));
  records_.RecordTrial(claim.target, claim.configuration, outcome, /*counted=*/false);
  ++search->drops < kMaxDropsInSearch ? Suggest(search)
                                      : Finish(search, v1::PreparedTrial::NOT_YET);
}

void TrialPreparer::Finish(const SearchPtr& search, const Outcome& outcome) {
  claims_.Remove(search->claim);
  search->callback(outcome);
}

absl::StatusOr<v1::Configuration> TrialPreparer::Bind(const v1::Request& request,
                                                      const TrialPlace& place,
                                                      const tuning::Space& space, uint32_t index,
                                                      const std::string& kernel) const {
  const DevicePool& pool = core_.scheduler().pool();
  const v1::Reading* first = kernels_.Find(request.kernel());
  const v1::Reading* reading = kernels_.Find(kernel);
  const auto device = pool.devices().find(place.device);
  if (first == nullptr || reading == nullptr || device == pool.devices().end()) {
    return absl::FailedPreconditionError("the device has left, or the kernel has expired");
  }
  ENCKE_ASSIGN(v1::Configuration configuration,
               BindConfiguration(request, *first, space, index, kernel, *reading));
  v1::Request changed = request;
  changed.set_kernel(kernel);
  schema::ApplyConfiguration(configuration, *changed.mutable_call());
  const SchedulingClass job_class = core_.scheduler().matchmaker().ClassOf(changed);
  const KernelVariant& variant = job_class.variants.front();
  if (place.ported && !variant.facts->port)
    return Invalid("it has no port: ", variant.facts->port_refusal);
  const auto rejection = Reject(job_class, {&device->second, &variant, place.ported}, pool);
  if (rejection && (rejection->cause == Rejection::Cause::kLaunchSize ||
                    rejection->cause == Rejection::Cause::kIncapable)) {
    return Invalid(rejection->reason);
  }
  return configuration;
}

}  // namespace encke::broker
