#include "executor/cuda/devices.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/text.h"
#include "executor/device_keys.h"

namespace encke::cuda {
namespace {

// Reads a device's attributes, and remembers the first error.
class Attributes {
 public:
  Attributes(const Driver& driver, int device) : driver_(driver), device_(device) {}

  int operator[](int attribute) {
    int value = 0;
    status_.Update(driver_.Check(driver_.device_get_attribute(&value, attribute, device_),
                                 absl::StrCat("asking for the GPU's attribute ", attribute)));
    return value;
  }

  const absl::Status& status() const { return status_; }

 private:
  const Driver& driver_;
  int device_;
  absl::Status status_;
};

v1::Runtime DescribeRuntime(const Driver& driver, const Device& device, Attributes& attributes) {
  v1::Runtime runtime;
  runtime.set_api(v1::API_CUDA);
  runtime.set_platform("CUDA");
  runtime.set_driver(absl::StrCat("CUDA ", driver.version / 1000, ".", driver.version % 1000 / 10,
                                  device.nvrtc.ok() ? ", NVRTC " + device.nvrtc->version : ""));
  runtime.add_capabilities("fp64");
  if (device.architecture >= 53) runtime.add_capabilities("fp16");
  runtime.add_capabilities("int64_atomics");
  runtime.add_capabilities(absl::StrCat("sm_", device.architecture));
  runtime.set_max_group_size(attributes[kDeviceMaxBlockThreads]);
  for (const int limit : {kDeviceMaxBlockX, kDeviceMaxBlockY, kDeviceMaxBlockZ}) {
    runtime.add_max_group_dimensions(attributes[limit]);
  }
  for (const int limit : {kDeviceMaxGridX, kDeviceMaxGridY, kDeviceMaxGridZ}) {
    runtime.add_max_grid_dimensions(attributes[limit]);
  }
  runtime.set_local_memory_bytes(
      std::max<uint64_t>(device.default_shared_bytes, attributes[kDeviceOptInSharedBytes]));
  runtime.set_max_buffer_bytes(device.description.memory_bytes());
  runtime.set_cannot_build(ValidUtf8(device.nvrtc.status().message()));
  return runtime;
}

absl::StatusOr<std::string> UuidOf(const Driver& driver, int index) {
  int handle = 0;
  Uuid uuid{};
  ENCKE_TRY(driver.Check(driver.device_get(&handle, index), "finding the GPU"));
  ENCKE_TRY(driver.Check(driver.device_get_uuid(&uuid, handle), "asking the GPU's UUID"));
  return absl::BytesToHexString({uuid.data(), uuid.size()});
}

absl::StatusOr<std::vector<std::string>> ListKeys(const Driver& driver) {
  int count = 0;
  ENCKE_TRY(driver.Check(driver.device_get_count(&count), "counting the GPUs"));
  std::vector<std::string> uuids(count);
  for (int index = 0; index < count; ++index) {
    ENCKE_ASSIGN(uuids[index], UuidOf(driver, index));
  }
  return executor::DeviceKeys(uuids);
}

absl::Status ListDevices(internal::Discovery& discovery) {
  ENCKE_ASSIGN(const Driver driver, Driver::Load());
  ENCKE_ASSIGN(const std::vector<std::string> keys, ListKeys(driver));
  for (const std::string& key : keys) {
    ENCKE_ASSIGN(const Device device, FindDevice(driver, key));
    *discovery.add_devices() = device.description;
    discovery.add_keys(key);
  }
  return absl::OkStatus();
}

}  // namespace

// Describing a GPU does not open it, so known ones need no care.
internal::Discovery Discover(const std::set<std::string>& /*known*/) {
  internal::Discovery discovery;
  const absl::Status status = ListDevices(discovery);
  if (!absl::IsNotFound(status)) discovery.set_problem(ValidUtf8(status.message()));
  return discovery;
}

absl::StatusOr<Device> FindDevice(const Driver& driver, const std::string& key) {
  ENCKE_ASSIGN(const std::vector<std::string> keys, ListKeys(driver));
  ENCKE_ASSIGN(const int index, executor::PositionOf(key, keys));
  Device device;
  int& handle = device.handle;
  std::array<char, 256> name{};
  size_t memory_bytes = 0;
  ENCKE_TRY(driver.Check(driver.device_get(&handle, index), "finding the GPU"));
  ENCKE_TRY(driver.Check(driver.device_get_name(name.data(), name.size() - 1, handle),
                         "asking the GPU's name"));
  ENCKE_TRY(driver.Check(driver.device_total_memory(&memory_bytes, handle),
                         "asking the size of the GPU's memory"));
  Attributes attributes(driver, handle);
  device.architecture = 10 * attributes[kDeviceMajor] + attributes[kDeviceMinor];
  device.default_shared_bytes = attributes[kDeviceSharedBytes];
  device.nvrtc = Nvrtc::Load(driver.version, device.architecture);

  v1::Device& description = device.description;
  description.set_kind(v1::Device::GPU);
  description.set_name(ValidUtf8(name.data()));
  description.set_memory_bytes(memory_bytes);
  description.set_compute_units(attributes[kDeviceMultiprocessors]);
  description.set_clock_mhz(attributes[kDeviceClockKhz] / 1000);
  description.set_exclusive(attributes[kDeviceComputeMode] == kExclusiveProcess);
  ENCKE_ASSIGN(*description.mutable_uuid(), UuidOf(driver, index));
  description.set_pci_address(absl::StrFormat("%04x:%02x:%02x", attributes[kDevicePciDomain],
                                              attributes[kDevicePciBus],
                                              attributes[kDevicePciSlot]));
  *description.add_runtimes() = DescribeRuntime(driver, device, attributes);
  ENCKE_TRY(attributes.status());
  return device;
}

}  // namespace encke::cuda
