#include "worker/run/device_registry.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "base/log.h"
#include "proto/failure.h"
#include "proto/names.h"

namespace encke::worker {

void DeviceRegistry::KeepFingerprints(std::vector<FoundDevice>& scan) const {
  for (FoundDevice& found : scan) {
    if (items_.contains(found.fingerprint)) continue;
    const auto known = std::ranges::find_if(items_, [&](const auto& entry) {
      return SameGpu(entry.second.found.device, found.device) &&
             std::ranges::count(scan, entry.first, &FoundDevice::fingerprint) == 0;
    });
    if (known != items_.end()) found.fingerprint = known->first;
  }
}

void DeviceRegistry::Update(std::vector<FoundDevice> scan) {
  KeepFingerprints(scan);
  for (auto& [fingerprint, item] : items_) {
    if (!item.present || std::ranges::count(scan, fingerprint, &FoundDevice::fingerprint) > 0) {
      continue;
    }
    item.present = false;
    Log(item.found.device.id(), " has gone");
    services_.publisher.Withdraw(item.found.device.id());
  }
  if (!std::exchange(scanned_, true) && scan.empty()) {
    Log("no devices yet: install an OpenCL runtime, such as pocl-opencl-icd, or NVIDIA's driver. ",
        "One that shows only with --no-sandbox needs --sandbox-read for its files");
  }
  for (FoundDevice& found : scan) AddOrUpdate(std::move(found));
}

void DeviceRegistry::AddOrUpdate(FoundDevice found) {
  const auto [entry, added] = items_.try_emplace(found.fingerprint);
  Item& item = entry->second;
  v1::Device& device = found.device;
  device.set_id(added ? absl::StrCat(options_.name, "/", schema::Name(device.kind()),
                                     counts_[device.kind()]++)
                      : item.found.device.id());
  device.set_worker(options_.name);
  device.mutable_labels()->insert(options_.labels.begin(), options_.labels.end());
  device.set_buffer_budget_bytes(buffer_budget_bytes_);
  if (item.present && item.found.launchers == found.launchers &&
      google::protobuf::util::MessageDifferencer::Equals(item.found.device, device)) {
    return;
  }
  Log(device.id(), " is ", device.name());
  if (!device.state_reason().empty()) Log(device.id(), " is quarantined: ", device.state_reason());
  item = {.found = found, .present = true};
  services_.publisher.SetDevice(device);
  if (added) {
    queues_[device.id()] = std::make_unique<DeviceQueue>(services_, found);
  } else {
    queues_.at(device.id())->Update(found);
  }
}

void DeviceRegistry::Dispatch(std::shared_ptr<Task> task) {
  if (const auto queue = queues_.find(task->job().device()); queue != queues_.end()) {
    return queue->second->Add(std::move(task));
  }
  v1::Report report = schema::FailedReport(v1::Failure::DEVICE, "there is no such device");
  *report.mutable_attempt() = task->job().attempt();
  services_.context.assignments.Report(*task, report);
}

std::optional<DeviceRegistry::Entry> DeviceRegistry::Find(const std::string& id) const {
  for (const auto& [fingerprint, item] : items_) {
    if (item.present && item.found.device.id() == id) return Entry{*queues_.at(id), item.found};
  }
  return std::nullopt;
}

void DeviceRegistry::DropRecalled() {
  for (const auto& [id, queue] : queues_) queue->DropRecalled();
}

void DeviceRegistry::Forget(const std::vector<std::string>& buffers) {
  for (const auto& [id, queue] : queues_) queue->Forget(buffers);
}

}  // namespace encke::worker
