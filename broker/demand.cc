#include "broker/demand.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "broker/catalog.h"
#include "proto/buffers.h"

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

// A sum that sticks at the top, where no device will have room for it.
uint64_t Plus(uint64_t a, uint64_t b) { return a > UINT64_MAX - b ? UINT64_MAX : a + b; }

uint64_t GroupSize(const v1::Launch& launch) {
  uint64_t size = 1;
  for (const uint64_t extent : launch.local()) size *= extent;
  return size;
}

void AddLaunch(const v1::Call& call, const KernelNeeds& needs, Demand& demand) {
  if (demand.launch.global().empty() || GroupSize(call.launch()) > GroupSize(demand.launch)) {
    demand.launch = call.launch();
  }
  uint64_t local_bytes = Plus(needs.static_local_bytes, call.launch().shared_bytes());
  for (const v1::Binding& binding : call.bindings()) {
    local_bytes = Plus(local_bytes, binding.local_bytes());
  }
  demand.local_bytes = std::max(demand.local_bytes, local_bytes);
}

}  // namespace

Work Work::Of(const v1::Request& request) {
  const v1::Workload& workload = request.call().workload();
  Work work{predictors::Size::Of(workload), predictors::ShapeOf(workload),
            predictors::Launches(workload), InputsOf(request)};
  std::ranges::sort(work.inputs);
  work.inputs.erase(std::unique(work.inputs.begin(), work.inputs.end()), work.inputs.end());
  return work;
}

KernelNeeds KernelNeeds::Of(const v1::Kernel& kernel) {
  const v1::Signature& signature = kernel.reading().signature();
  return {.api = kernel.source().api(),
          .capabilities = {signature.needs().begin(), signature.needs().end()},
          .static_local_bytes = signature.static_local_bytes()};
}

Demand Demand::Of(const v1::Request& request, std::span<const KernelNeeds* const> needs,
                  std::vector<Setback> setbacks) {
  Demand demand{.kernel = request.kernel(),
                .needs = *needs[0],
                .require = ParseAll(request.require()),
                .prefer = ParseAll(request.prefer()),
                .priority = request.priority(),
                .setbacks = std::move(setbacks)};
  for (const KernelNeeds* other : needs.subspan(1)) {
    std::ranges::copy(other->capabilities, std::back_inserter(demand.needs.capabilities));
  }
  const v1::Call& call = request.call();
  if (call.steps().empty()) AddLaunch(call, *needs[0], demand);
  for (const v1::Call& step : call.steps()) AddLaunch(step, *needs[step.kernel()], demand);
  for (const v1::Binding& binding : call.bindings()) {
    const uint64_t size = binding.buffer().size_bytes();
    demand.largest_buffer_bytes = std::max(demand.largest_buffer_bytes, size);
    demand.total_bytes = Plus(demand.total_bytes, size);
    if (!schema::IsBulk(binding.buffer()) && !binding.kept()) continue;
    demand.bulk_bytes = Plus(demand.bulk_bytes, size);
    if (binding.buffer().has_buffer()) demand.sent_bytes = Plus(demand.sent_bytes, size);
    if (binding.returned()) demand.moved_bytes = Plus(demand.moved_bytes, size);
  }
  demand.moved_bytes = Plus(demand.moved_bytes, demand.sent_bytes);
  return demand;
}

std::string Demand::Key() const {
  std::string key =
      absl::StrCat(kernel, " ", priority, " ", absl::StrJoin(launch.global(), ","), " ",
                   absl::StrJoin(launch.local(), ","), " ", local_bytes, " ", largest_buffer_bytes,
                   " ", total_bytes, " ", bulk_bytes, " ", moved_bytes, " ", sent_bytes);
  for (const Selector& one : require) absl::StrAppend(&key, " r", one.text().size(), one.text());
  for (const Selector& one : prefer) absl::StrAppend(&key, " p", one.text().size(), one.text());
  for (const Setback& one : setbacks) absl::StrAppend(&key, " s", one.kind, ":", one.device);
  return key;
}

}  // namespace encke::broker
