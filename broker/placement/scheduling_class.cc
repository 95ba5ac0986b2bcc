#include "broker/placement/scheduling_class.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/saturating.h"
#include "broker/requests.h"
#include "proto/buffers.h"
#include "proto/runtimes.h"

namespace encke::broker {
namespace {

std::vector<Selector> ParseAll(const google::protobuf::RepeatedPtrField<std::string>& texts) {
  std::vector<Selector> selectors;
  for (const std::string& text : texts) {
    if (auto selector = Selector::Parse(text); selector.ok()) {
      selectors.push_back(*std::move(selector));
    }
  }
  return selectors;
}

void AddLaunch(const v1::Call& call, const KernelFacts& facts, KernelVariant& variant) {
  const schema::Indexes indexes = schema::IndexesOf(call.launch());
  variant.indexed_items = std::max(variant.indexed_items, indexes.items);
  variant.indexed_groups = std::max(variant.indexed_groups, indexes.groups);
  if (variant.launch.global().empty() ||
      schema::GroupSize(call.launch()) > schema::GroupSize(variant.launch)) {
    variant.launch = call.launch();
  }
  uint64_t given_bytes = call.launch().shared_bytes();
  for (const v1::Binding& binding : call.bindings()) {
    given_bytes = SaturatingAdd(given_bytes, binding.local_bytes());
  }
  auto& [native, ported] = variant.local_bytes;
  native = std::max(native, SaturatingAdd(given_bytes, facts.native.static_local_bytes));
  if (facts.port)
    ported = std::max(ported, SaturatingAdd(given_bytes, facts.port->static_local_bytes));
}

// `Found` is a signature or a port.
template <typename Found>
KernelNeeds NeedsIn(const Found& found, v1::Api api) {
  KernelNeeds needs{.api = api, .static_local_bytes = found.static_local_bytes()};
  for (const std::string& capability : found.needs()) {
    v1::Need& need = needs.capabilities.emplace_back();
    const auto cause = std::ranges::find(found.causes(), capability, &v1::Need::capability);
    if (cause != found.causes().end()) need = *cause;
    need.set_capability(capability);
  }
  return needs;
}

// Steps are ported all together, or not at all.
KernelVariant VariantOfSequence(const v1::Request& request, FactsByHash facts_of) {
  std::vector<std::shared_ptr<const KernelFacts>> each;
  for (const std::string& hash : request.kernels()) each.push_back(facts_of(hash));
  KernelFacts all = *each[0];
  const auto add = [](const KernelNeeds& more, KernelNeeds& needs) {
    std::ranges::copy(more.capabilities, std::back_inserter(needs.capabilities));
    std::ranges::copy(more.hazards, std::back_inserter(needs.hazards));
    needs.declares_group_size |= more.declares_group_size;
  };
  for (const auto& other : std::span(each).subspan(1)) {
    add(other->native, all.native);
    if (all.port && other->port) {
      add(*other->port, *all.port);
    } else if (all.port) {
      all.port.reset();
      all.port_refusal = other->port_refusal;
    }
  }
  KernelVariant variant{.kernel = request.kernel(),
                        .facts = std::make_shared<KernelFacts>(std::move(all))};
  for (const v1::Call& step : request.call().steps())
    AddLaunch(step, *each[step.kernel()], variant);
  return variant;
}

std::vector<KernelVariant> VariantsOf(const v1::Request& request, FactsByHash facts_of) {
  if (!request.kernels().empty()) return {VariantOfSequence(request, facts_of)};
  std::vector<KernelVariant> variants;
  const auto add = [&](const std::string& kernel, const v1::Call& call) -> KernelVariant& {
    KernelVariant variant{.index = static_cast<uint32_t>(variants.size()),
                          .kernel = kernel,
                          .facts = facts_of(kernel)};
    AddLaunch(call, *variant.facts, variant);
    return variants.emplace_back(std::move(variant));
  };
  add(request.kernel(), request.call());
  for (const v1::Alternative& bound : request.variants()) {
    KernelVariant& variant = add(bound.kernel(), bound.call());
    variant.name = bound.name();
    variant.require = ParseAll(bound.require());
  }
  return variants;
}

}  // namespace

Work Work::Of(const v1::Request& request) {
  Work work{.launches = predictors::Launches(request.call().workload()),
            .inputs = InputsOf(request)};
  const auto add = [&](const v1::Workload& workload) {
    work.extents.push_back({predictors::Size::Of(workload), predictors::ShapeOf(workload)});
  };
  add(request.call().workload());
  for (const v1::Alternative& variant : request.variants()) add(variant.call().workload());
  if (request.has_tuning() && !request.tuning().trial_only()) {
    work.tuning_family = request.tuning().family();
    work.tuning_problem = request.tuning().problem();
  }
  std::ranges::sort(work.inputs);
  work.inputs.erase(std::unique(work.inputs.begin(), work.inputs.end()), work.inputs.end());
  return work;
}

KernelFacts KernelFacts::Of(const v1::Kernel& kernel) {
  const v1::Reading& reading = kernel.reading();
  // A prebuilt binary has already been compiled, so it needs no capabilities of the compiler.
  if (reading.program().has_binary()) {
    return {.native = {.api = kernel.source().api(), .binary = reading.program().binary()}};
  }
  KernelFacts facts{.native = NeedsIn(reading.signature(), kernel.source().api()),
                    .port_refusal = reading.port().refusal()};
  facts.native.declares_group_size = !reading.signature().required_local().empty();
  facts.native.hazards = schema::HazardsOf(reading, reading.program());
  if (reading.port().has_program()) {
    facts.port = NeedsIn(reading.port(), reading.port().program().api());
    facts.port->hazards = schema::HazardsOf(reading, reading.port().program());
  }
  return facts;
}

const std::string& KernelVariant::configuration() const {
  const std::optional<v1::Binary>& binary = facts->native.binary;
  return binary ? binary->content().checksum() : kernel;
}

SchedulingClass SchedulingClass::Of(const v1::Request& request, FactsByHash facts,
                                    std::vector<FailedAttempt> failed_attempts) {
  SchedulingClass job_class{.variants = VariantsOf(request, facts),
                            .kernels = CandidateKernels(request),
                            .no_port = request.no_port(),
                            .require = ParseAll(request.require()),
                            .prefer = ParseAll(request.prefer()),
                            .user = request.user(),
                            .priority = request.priority(),
                            .failed_attempts = std::move(failed_attempts)};
  for (const v1::Binding& binding : request.call().bindings()) {
    const uint64_t size = binding.buffer().size_bytes();
    job_class.largest_buffer_bytes = std::max(job_class.largest_buffer_bytes, size);
    const auto add_to = [size](uint64_t& bytes) { bytes = SaturatingAdd(bytes, size); };
    add_to(job_class.total_bytes);
    if (!schema::IsBulk(binding.buffer()) && !binding.kept()) continue;
    add_to(job_class.bulk_bytes);
    if (binding.buffer().has_buffer()) add_to(job_class.sent_bytes);
    if (binding.returned()) add_to(job_class.returned_bytes);
  }
  job_class.zeroes_arrays = std::ranges::any_of(request.call().steps(), [](const v1::Call& step) {
    return std::ranges::any_of(step.bindings(), &v1::Binding::zeroed);
  });
  return job_class;
}

std::string SchedulingClass::Key() const {
  std::string key = absl::StrCat(user, " ", priority, no_port ? "n" : "",
                                 zeroes_arrays ? "z " : " ", largest_buffer_bytes, " ", total_bytes,
                                 " ", bulk_bytes, " ", returned_bytes, " ", sent_bytes);
  const auto add = [&](const char* mark, const std::vector<Selector>& selectors) {
    for (const Selector& one : selectors) {
      absl::StrAppend(&key, mark, one.text().size(), ":", one.text());
    }
  };
  add(" r", require);
  add(" p", prefer);
  for (const KernelVariant& variant : variants) {
    absl::StrAppend(&key, " w", variant.kernel, " ", absl::StrJoin(variant.launch.global(), ","),
                    " ", absl::StrJoin(variant.launch.local(), ","), " ", variant.local_bytes[0],
                    " ", variant.indexed_items, " ", variant.indexed_groups, " ",
                    variant.name.size(), ":", variant.name);
    add(" r", variant.require);
  }
  for (const FailedAttempt& one : failed_attempts) {
    absl::StrAppend(&key, " s", one.kind, one.ported ? "p" : "n", one.disk_full ? "f" : "",
                    one.variant, ":", one.device);
  }
  return key;
}

}  // namespace encke::broker
