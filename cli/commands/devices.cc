#include "cli/commands/devices.h"

#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "cli/commands/common.h"

namespace encke::cli {
namespace {

std::string Apis(const v1::Device& device) {
  std::set<std::string> apis;
  for (const v1::Runtime& runtime : device.runtimes()) apis.insert(NameOf(runtime.api()));
  return absl::StrJoin(apis, ",");
}

std::map<std::string, std::string> SortedLabels(const v1::Device& device) {
  return {device.labels().begin(), device.labels().end()};
}

Json DefectObject(const v1::Defect& defect) {
  return {{"name", defect.name()}, {"workaround", OrNull(defect.workaround())}};
}

Json RuntimeObject(const v1::Runtime& runtime) {
  return {
      {"api", NameOf(runtime.api())},
      {"platform", runtime.platform()},
      {"driver", runtime.driver()},
      {"capabilities", ListOf(runtime.capabilities())},
      {"max_group_size", runtime.max_group_size()},
      {"local_memory_bytes", runtime.local_memory_bytes()},
      {"max_buffer_bytes", runtime.max_buffer_bytes()},
      {"max_work_items", runtime.max_work_items() == 0 ? Json() : Json(runtime.max_work_items())},
      {"settings", ListOf(runtime.settings())},
      {"defects", ListOf(runtime.defects(), DefectObject)},
      {"cannot_build", OrNull(runtime.cannot_build())}};
}

Json CalibrationObject(const v1::Calibration& rates) {
  return {{"launch_seconds", rates.launch_seconds()},
          {"handling_seconds", rates.handling_seconds()},
          {"operations_per_second", rates.operations_per_second()},
          {"serial_operations_per_second", rates.serial_operations_per_second()},
          {"memory_bytes_per_second", rates.memory_bytes_per_second()},
          {"transfer_bytes_per_second", rates.transfer_bytes_per_second()},
          {"build_seconds", rates.build_seconds()},
          {"shape_build_seconds", rates.shape_build_seconds()},
          {"reconfigure_seconds", rates.reconfigure_seconds()}};
}

Json DeviceObject(const v1::Device& device) {
  return {
      {"id", device.id()},
      {"worker", device.worker()},
      {"kind", NameOf(device.kind())},
      {"state", NameOf(device.state())},
      {"state_reason", OrNull(device.state_reason())},
      {"name", device.name()},
      {"memory_bytes", device.memory_bytes()},
      {"compute_units", device.compute_units()},
      {"labels", SortedLabels(device)},
      {"loaded", OrNull(device.loaded_name())},
      {"runtimes", ListOf(device.runtimes(), RuntimeObject)},
      {"calibration", device.has_calibration() ? CalibrationObject(device.calibration()) : Json()}};
}

Outcome ListDevices(const CommonFlags& common) {
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const v1::DeviceList list, pool.DescribeDevices());
  const std::vector devices(list.devices().begin(), list.devices().end());
  const std::vector lost(list.lost().begin(), list.lost().end());
  return PrintResult(common.json ? DevicesJson(devices, lost) : DevicesTable(devices, lost));
}

}  // namespace

std::string DevicesTable(const std::vector<v1::Device>& devices,
                         const std::vector<v1::LostWorker>& lost) {
  if (devices.empty() && lost.empty())
    return "No devices. Start a worker with `encke worker`; a new one first tests its devices.\n";
  std::vector<Row> rows = {{"DEVICE", "KIND", "STATE", "API", "MEMORY", "UNITS", "LABELS", "NAME"}};
  std::string notes;
  const auto add_note = [&notes](const v1::Device& device, const std::string& note) {
    if (!note.empty()) absl::StrAppend(&notes, OneLine(device.id() + ": " + note), "\n");
  };
  const auto add_row = [&rows](const v1::Device& device, const std::string& state) {
    rows.push_back({device.id(), NameOf(device.kind()), state, Apis(device),
                    FormatBytes(device.memory_bytes()), absl::StrCat(device.compute_units()),
                    OrDash(absl::StrJoin(SortedLabels(device), ",", absl::PairFormatter("="))),
                    device.name()});
  };
  for (const v1::Device& device : devices) {
    add_row(device, NameOf(device.state()));
    add_note(device, device.state_reason());
    if (!device.loaded_name().empty()) add_note(device, "configured with " + device.loaded_name());
    for (const v1::Runtime& runtime : device.runtimes()) add_note(device, runtime.cannot_build());
  }
  for (const v1::LostWorker& worker : lost) {
    for (const v1::Device& device : worker.devices()) add_row(device, "lost");
    absl::StrAppend(&notes, OneLine(worker.name()), ": lost since ",
                    LocalTime(worker.lost_unix_us()), "\n");
  }
  return absl::StrCat(FormatTable(rows), notes.empty() ? "" : "\n", notes);
}

Json LostWorkerObject(const v1::LostWorker& worker) {
  return {{"worker", worker.name()},
          {"state", "lost"},
          {"since", Timestamp(worker.lost_unix_us())},
          {"devices", ListOf(worker.devices(), std::mem_fn(&v1::Device::id))}};
}

std::string DevicesJson(const std::vector<v1::Device>& devices,
                        const std::vector<v1::LostWorker>& lost) {
  return Dump({{"devices", ListOf(devices, DeviceObject)},
               {"lost_workers", ListOf(lost, LostWorkerObject)}});
}

void AddDevicesCommand(Syntax& program) {
  program.Command("devices", "List the devices", ListDevices);
}

}  // namespace encke::cli
