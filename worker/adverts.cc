#include "worker/adverts.h"

#include <cmath>

#include "base/clock.h"
#include "predictors/history.h"
#include "predictors/nominal.h"
#include "proto/names.h"
#include "proto/schema.h"

namespace encke::worker {
namespace {

constexpr size_t kMaxModels = 1024;
constexpr absl::Duration kRewriteAfter = absl::Seconds(1);
// A change in the prediction is news if it is beyond both of these.
constexpr double kNewsRatio = 0.25;
constexpr double kNewsSeconds = 100e-6;

bool IsNews(const v1::Model& known, const v1::Model& model, const v1::Workload& workload) {
  const auto before = predictors::Recall(known, workload);
  const auto after = predictors::Recall(model, workload);
  if (!before || !after) return true;
  const double change = std::abs(after->seconds - before->seconds);
  return change > kNewsSeconds && (!before->exact || change > kNewsRatio * before->seconds);
}

}  // namespace

void Adverts::Announce(uint64_t lease) {
  const std::lock_guard lock(mutex_);
  lease_ = lease;
  // Models first, or jobs would be placed on the devices without them.
  for (History& history : histories_) WriteModel(history);
  for (const auto& [id, offer] : offers_) WriteDevice(offer);
}

void Adverts::Pause() {
  const std::lock_guard lock(mutex_);
  lease_ = 0;
}

void Adverts::SetDevice(const v1::Device& device) {
  const std::lock_guard lock(mutex_);
  Offer& offer = offers_[device.id()];
  offer.device = device;
  offer.withdrawn = false;
  const std::string hardware = predictors::Hardware(device);
  for (auto next = histories_.begin(); next != histories_.end();) {
    const auto history = next++;
    if (history->model.device() == device.id() && history->model.hardware() != hardware) {
      Forget(history);
    }
  }
  WriteDevice(offer);
}

void Adverts::Withdraw(const std::string& id) {
  const std::lock_guard lock(mutex_);
  offers_.at(id).withdrawn = true;
  WriteDevice(offers_.at(id));
}

void Adverts::SetQuarantine(const std::string& id, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  offers_.at(id).quarantine = reason;
  WriteDevice(offers_.at(id));
}

void Adverts::SetDraining() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
  for (const auto& [id, offer] : offers_) WriteDevice(offer);
}

void Adverts::RecordRun(const std::string& kernel, const std::string& device,
                        const v1::Workload& workload, const v1::Times& times) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = history_by_key_.try_emplace(schema::ModelKey(kernel, device));
  if (added) {
    entry->second = histories_.emplace(histories_.end());
    v1::Model& model = entry->second->model;
    model.set_kernel(kernel);
    model.set_device(device);
    model.set_hardware(predictors::Hardware(offers_.at(device).device));
  }
  histories_.splice(histories_.end(), histories_, entry->second);
  History& history = histories_.back();
  predictors::Record(history.model, workload, times.run(), times.build());
  if (Now() - history.written_at > kRewriteAfter ||
      IsNews(history.written, history.model, workload)) {
    WriteModel(history);
  }
  if (histories_.size() > kMaxModels) Forget(histories_.begin());
}

void Adverts::WriteDevice(const Offer& offer) {
  if (lease_ == 0) return;
  v1::Transaction transaction;
  v1::Device device = offer.device;
  if (offer.withdrawn) {
    schema::AddRemove(transaction, schema::kDevice, device.id());
    return session_.Write(std::move(transaction));
  }
  device.set_state(v1::Device::READY);
  if (!offer.quarantine.empty()) {
    device.set_state(v1::Device::QUARANTINED);
    device.set_state_reason(offer.quarantine);
  } else if (draining_) {
    device.set_state(v1::Device::DRAINING);
    device.set_state_reason("its worker is leaving");
  }
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kDevice, device.id(), device);
  tuple.set_lease(lease_);
  schema::SetField(tuple, "worker", device.worker());
  schema::SetField(tuple, "kind", schema::Name(device.kind()));
  schema::SetField(tuple, "memory", static_cast<int64_t>(device.memory_bytes()));
  session_.Write(std::move(transaction));
}

void Adverts::WriteModel(History& history) {
  if (lease_ == 0) return;
  const v1::Model& model = history.written = history.model;
  history.written_at = Now();
  v1::Transaction transaction;
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kModel,
                                    schema::ModelKey(model.kernel(), model.device()), model);
  tuple.set_lease(lease_);
  schema::SetField(tuple, "device", model.device());
  session_.Write(std::move(transaction));
}

void Adverts::Forget(Histories::iterator history) {
  const std::string key = schema::ModelKey(history->model.kernel(), history->model.device());
  v1::Transaction transaction;
  schema::AddRemove(transaction, schema::kModel, key);
  if (lease_ != 0) session_.Write(std::move(transaction));
  history_by_key_.erase(key);
  histories_.erase(history);
}

}  // namespace encke::worker
