#include "broker/jobs/job_inputs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "broker/requests.h"

namespace encke::broker {
namespace {

// `check` gives the blocker, if any, for the key of one input.
template <typename Check>
std::optional<InputBlocker> BlockerOf(const v1::Request& request, Check check) {
  std::optional<InputBlocker> first;
  for (const v1::Binding& binding : request.call().bindings()) {
    if (!binding.buffer().has_pooled()) continue;
    const std::string& id = binding.buffer().pooled();
    const auto blocker = check(schema::JobKey(request.user(), id));
    if (!blocker || (first && !blocker->cause)) continue;
    first = blocker;
    first->reason.insert(0, absl::StrCat("its input `", binding.name(), "` (buffer ", id, ") "));
    if (first->cause) break;
  }
  return first;
}

}  // namespace

std::optional<InputBlocker> JobInputs::Require(const v1::Request& request, absl::Time now) {
  return BlockerOf(request, [&](const std::string& input) {
    return recovery_.Require(input, request.submitted_unix_us(), now);
  });
}

void JobInputs::Explain(const v1::Request& request, v1::Decision& decision, absl::Time now) const {
  const auto blocker = BlockerOf(request, [&](const std::string& input) {
    return recovery_.Examine(input, request.submitted_unix_us(), now);
  });
  if (!blocker) return;
  decision.set_verdict(v1::Decision::NO_INPUT);
  decision.clear_chosen();
  decision.set_reason(blocker->reason);
}

std::string JobInputs::ProducersDevice(const v1::Request& request) const {
  std::string device;
  for (const std::string& input : InputsOf(request)) {
    const v1::Buffer* buffer = catalog_.Find(input);
    if (buffer == nullptr) return "";
    if (catalog_.StateOf(*buffer) == v1::Buffer::READY) continue;
    const TrackedJob* producer = table_.Find(schema::JobKey(request.user(), buffer->maker()));
    if (buffer->made() || producer == nullptr || producer->places.empty()) return "";
    const AttemptPlace& place = producer->places.front();
    if (!place.brief || (!device.empty() && device != place.device)) return "";
    device = place.device;
  }
  return device;
}

bool JobInputs::ProducerFailed(const v1::Request& request) const {
  return std::ranges::any_of(InputsOf(request), [this](const std::string& input) {
    const v1::Buffer* buffer = catalog_.Find(input);
    return buffer != nullptr && catalog_.StateOf(*buffer) == v1::Buffer::FAILED;
  });
}

bool JobInputs::ProducerLeft(const v1::Request& request, const std::string& device) const {
  const bool waits = std::ranges::any_of(InputsOf(request), [this](const std::string& input) {
    const v1::Buffer* buffer = catalog_.Find(input);
    return buffer != nullptr && !buffer->made();
  });
  return waits && ProducersDevice(request) != device;
}

void JobInputs::MarkConsumersDirty(const std::string& key) {
  const std::shared_ptr<const ParsedRequest> request = table_.RequestOf(key);
  for (const v1::Product& product : request->outline.products()) {
    catalog_.MarkDirty(schema::JobKey(request->outline.user(), product.buffer()));
  }
}

JobInputs::Validity JobInputs::ValidityOf(const v1::Report& report, const std::string& user) const {
  Validity validity = Validity::kValid;
  for (const auto& [id, name] : report.foreseen()) {
    const v1::Buffer* buffer = catalog_.Find(schema::JobKey(user, id));
    if (buffer == nullptr) return Validity::kInvalid;
    if (buffer->made() && buffer->array().buffer() == name) continue;
    if (buffer->made() || !space_.Find(schema::kReport, schema::JobKey(user, buffer->maker()))) {
      return Validity::kInvalid;
    }
    validity = Validity::kUndecided;
  }
  return validity;
}

}  // namespace encke::broker
