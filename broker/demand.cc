#include "broker/demand.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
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

}  // namespace

KernelNeeds KernelNeeds::Of(const v1::Kernel& kernel) {
  const v1::Signature& signature = kernel.reading().signature();
  return {.api = kernel.source().api(),
          .capabilities = {signature.needs().begin(), signature.needs().end()},
          .static_local_bytes = signature.static_local_bytes()};
}

Demand Demand::Of(const v1::Request& request, KernelNeeds needs, std::vector<Setback> setbacks) {
  Demand demand{.kernel = request.kernel(),
                .needs = std::move(needs),
                .require = ParseAll(request.require()),
                .prefer = ParseAll(request.prefer()),
                .priority = request.priority(),
                .launch = request.call().launch(),
                .setbacks = std::move(setbacks)};
  demand.local_bytes = Plus(demand.needs.static_local_bytes, demand.launch.shared_bytes());
  for (const v1::Binding& binding : request.call().bindings()) {
    demand.local_bytes = Plus(demand.local_bytes, binding.local_bytes());
    const uint64_t size = binding.buffer().size_bytes();
    demand.largest_buffer_bytes = std::max(demand.largest_buffer_bytes, size);
    demand.total_bytes = Plus(demand.total_bytes, size);
    if (!schema::IsBulk(binding.buffer())) continue;
    demand.bulk_bytes = Plus(demand.bulk_bytes, size);
    if (binding.buffer().has_buffer()) demand.moved_bytes = Plus(demand.moved_bytes, size);
    if (binding.returned()) demand.moved_bytes = Plus(demand.moved_bytes, size);
  }
  return demand;
}

std::string Demand::Key() const {
  std::string key =
      absl::StrCat(kernel, " ", priority, " ", absl::StrJoin(launch.global(), ","), " ",
                   absl::StrJoin(launch.local(), ","), " ", local_bytes, " ", largest_buffer_bytes,
                   " ", total_bytes, " ", bulk_bytes, " ", moved_bytes);
  for (const Selector& one : require) absl::StrAppend(&key, " r", one.text().size(), one.text());
  for (const Selector& one : prefer) absl::StrAppend(&key, " p", one.text().size(), one.text());
  for (const Setback& one : setbacks) absl::StrAppend(&key, " s", one.kind, ":", one.device);
  return key;
}

}  // namespace encke::broker
