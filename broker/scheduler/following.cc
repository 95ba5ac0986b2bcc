// The matchmaker's part that queues a job right behind the one that makes its input, so that a
// chain of brief jobs does not leave the device idle while each is reported and the next is sent.
// Such a job counts only if the attempt whose bytes it read is the one that counted.
#include "broker/scheduler/matchmaker.h"
#include "proto/schema.h"

namespace encke::broker {

std::string Matchmaker::DeviceToFollow(const v1::Request& request) const {
  std::string device;
  for (const std::string& input : InputsOf(request)) {
    const v1::Buffer* buffer = catalog_.Find(input);
    if (buffer == nullptr) return "";
    if (catalog_.StateOf(*buffer) == v1::Buffer::READY) continue;
    const auto maker = jobs_.find(schema::JobKey(request.user(), buffer->maker()));
    if (buffer->made() || maker == jobs_.end() || maker->second.places.empty()) return "";
    const Tracked::Place& place = maker->second.places.front();
    if (!place.brief || (!device.empty() && device != place.device)) return "";
    device = place.device;
  }
  return device;
}

bool Matchmaker::FollowsInVain(const v1::Request& request) const {
  return std::ranges::any_of(InputsOf(request), [this](const std::string& input) {
    const v1::Buffer* buffer = catalog_.Find(input);
    return buffer != nullptr && catalog_.StateOf(*buffer) == v1::Buffer::FAILED;
  });
}

bool Matchmaker::FollowsNobody(const v1::Request& request, const std::string& device) const {
  const bool waits = std::ranges::any_of(InputsOf(request), [this](const std::string& input) {
    const v1::Buffer* buffer = catalog_.Find(input);
    return buffer != nullptr && !buffer->made();
  });
  return waits && DeviceToFollow(request) != device;
}

void Matchmaker::MarkFollowersDirty(const std::string& key) {
  const std::shared_ptr<const QueuedRequest> request = RequestOf(key);
  for (const v1::Product& product : request->outline.products()) {
    catalog_.MarkDirty(schema::JobKey(request->outline.user(), product.buffer()));
  }
}

Matchmaker::InputValidity Matchmaker::ValidityOfInputs(const v1::Report& report,
                                                       const std::string& user) const {
  InputValidity footing = InputValidity::kSound;
  for (const auto& [id, name] : report.foreseen()) {
    const v1::Buffer* buffer = catalog_.Find(schema::JobKey(user, id));
    if (buffer == nullptr) return InputValidity::kVoid;
    if (buffer->made() && buffer->array().buffer() == name) continue;
    if (buffer->made() || !space_.Find(schema::kReport, schema::JobKey(user, buffer->maker()))) {
      return InputValidity::kVoid;
    }
    footing = InputValidity::kUndecided;
  }
  return footing;
}

}  // namespace encke::broker
