#include "executor/opencl/devices.h"

#include <array>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "executor/device_keys.h"
#include "proto/defects.h"
#include "proto/opencl_limits.h"

namespace encke::opencl {
namespace {

// NVIDIA's runtime answers these queries, though Khronos's headers leave them out.
constexpr cl_device_info kNvidiaPciBus = 0x4008;
constexpr cl_device_info kNvidiaPciSlot = 0x4009;
constexpr cl_device_info kNvidiaPciDomain = 0x400A;
// CL_DEVICE_PCIE_BDF of Xilinx's runtime, XRT: a text such as 0000:3b:00.1.
constexpr cl_device_info kXilinxPciAddress = 0x1120;

using Extensions = std::set<std::string>;

struct ListedDevice {
  cl_platform_id platform;
  cl_device_id device;
};

struct DeviceList {
  std::vector<ListedDevice> devices;
  std::vector<std::string> problems;
};

template <typename T>
T DeviceInfo(cl_device_id device, cl_device_info name) {
  return Query<T>(clGetDeviceInfo, device, name).value_or(T{});
}

std::string Tidy(const std::string& text) { return ValidUtf8(absl::StripAsciiWhitespace(text)); }

std::string DeviceText(cl_device_id device, cl_device_info name) {
  return Tidy(QueryText(clGetDeviceInfo, device, name));
}

std::string PlatformText(cl_platform_id platform, cl_platform_info name) {
  return Tidy(QueryText(clGetPlatformInfo, platform, name));
}

bool IsXilinx(const ListedDevice& listed) {
  return PlatformText(listed.platform, CL_PLATFORM_NAME) == "Xilinx";
}

// Intel's runtime opens a board to tell its name or whether it is available.
bool IsIntelBoard(const ListedDevice& listed) {
  return PlatformText(listed.platform, CL_PLATFORM_NAME).starts_with("Intel(R) FPGA SDK");
}

// XRT calls a board available only while this process has a context on it.
bool IsAvailable(const ListedDevice& listed) {
  return IsXilinx(listed) || DeviceInfo<cl_bool>(listed.device, CL_DEVICE_AVAILABLE);
}

Extensions ExtensionsOf(cl_device_id device) {
  return absl::StrSplit(DeviceText(device, CL_DEVICE_EXTENSIONS), ' ', absl::SkipEmpty());
}

void AddDevices(cl_platform_id platform, DeviceList& list) {
  // That platform's device is the pool itself.
  if (PlatformText(platform, CL_PLATFORM_NAME) == schema::kEnckePlatform) return;
  cl_uint count = 0;
  cl_int code = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  std::vector<cl_device_id> devices(code == CL_SUCCESS ? count : 0);
  if (!devices.empty()) {
    code = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr);
  }
  if (code == CL_DEVICE_NOT_FOUND) return;
  if (code != CL_SUCCESS) {
    list.problems.push_back(absl::StrCat(PlatformText(platform, CL_PLATFORM_NAME),
                                         " cannot list its devices: ", ErrorName(code)));
    return;
  }
  for (cl_device_id device : devices) list.devices.push_back({platform, device});
}

DeviceList ListDevices() {
  DeviceList list;
  cl_uint count = 0;
  cl_int code = clGetPlatformIDs(0, nullptr, &count);
  std::vector<cl_platform_id> platforms(code == CL_SUCCESS ? count : 0);
  if (!platforms.empty()) code = clGetPlatformIDs(count, platforms.data(), nullptr);
  if (code == CL_SUCCESS) {
    for (cl_platform_id platform : platforms) AddDevices(platform, list);
  } else if (code != CL_PLATFORM_NOT_FOUND_KHR) {
    list.problems.push_back("cannot list the OpenCL platforms: " + ErrorName(code));
  }
  return list;
}

v1::Device::Kind KindOf(cl_device_id device) {
  // A simulator claims every type, and runs on the CPU.
  const auto type = DeviceInfo<cl_device_type>(device, CL_DEVICE_TYPE);
  if (type & CL_DEVICE_TYPE_CPU) return v1::Device::CPU;
  return type & CL_DEVICE_TYPE_GPU ? v1::Device::GPU : v1::Device::FPGA;
}

std::string Uuid(cl_device_id device, const Extensions& extensions) {
  if (!extensions.contains("cl_khr_device_uuid")) return "";
  using Bytes = std::array<char, CL_UUID_SIZE_KHR>;
  const auto uuid = DeviceInfo<Bytes>(device, CL_DEVICE_UUID_KHR);
  return uuid == Bytes{} ? "" : absl::BytesToHexString({uuid.data(), uuid.size()});
}

std::string PciAddress(const ListedDevice& listed, const Extensions& extensions) {
  cl_device_id device = listed.device;
  if (IsXilinx(listed)) {
    const std::string with_function = DeviceText(device, kXilinxPciAddress);
    return with_function.substr(0, with_function.find('.'));
  }
  const auto format = [](uint32_t domain, uint8_t bus, uint8_t slot) {
    return absl::StrFormat("%04x:%02x:%02x", domain, bus, slot);
  };
  if (extensions.contains("cl_khr_pci_bus_info")) {
    const auto pci =
        Query<cl_device_pci_bus_info_khr>(clGetDeviceInfo, device, CL_DEVICE_PCI_BUS_INFO_KHR);
    if (pci) return format(pci->pci_domain, pci->pci_bus, pci->pci_device);
  }
  if (extensions.contains("cl_nv_device_attribute_query")) {
    const auto bus = Query<cl_uint>(clGetDeviceInfo, device, kNvidiaPciBus);
    // The low three bits are the function.
    const auto slot = Query<cl_uint>(clGetDeviceInfo, device, kNvidiaPciSlot);
    if (bus && slot) return format(DeviceInfo<cl_uint>(device, kNvidiaPciDomain), *bus, *slot >> 3);
  }
  if (extensions.contains("cl_amd_device_attribute_query")) {
    const auto where = DeviceInfo<cl_device_topology_amd>(device, CL_DEVICE_TOPOLOGY_AMD).pcie;
    if (where.type == CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD) return format(0, where.bus, where.device);
  }
  return "";
}

std::vector<std::string> KeysOf(const DeviceList& list) {
  std::vector<std::string> ids;
  for (const ListedDevice& listed : list.devices) {
    const Extensions extensions = ExtensionsOf(listed.device);
    const std::string uuid = Uuid(listed.device, extensions);
    ids.push_back(uuid.empty() ? PciAddress(listed, extensions) : uuid);
  }
  return executor::DeviceKeys(ids);
}

bool IsPoclCpu(const ListedDevice& listed) {
  return KindOf(listed.device) == v1::Device::CPU &&
         PlatformText(listed.platform, CL_PLATFORM_NAME) == "Portable Computing Language";
}

v1::Runtime DescribeRuntime(const ListedDevice& listed, const Extensions& extensions) {
  cl_device_id device = listed.device;
  v1::Runtime runtime;
  runtime.set_api(v1::API_OPENCL);
  runtime.set_platform(PlatformText(listed.platform, CL_PLATFORM_NAME));
  runtime.set_driver(absl::StrCat(DeviceText(device, CL_DRIVER_VERSION), " (",
                                  PlatformText(listed.platform, CL_PLATFORM_VERSION), ")"));
  if (extensions.contains("cl_khr_fp64")) runtime.add_capabilities("fp64");
  if (extensions.contains("cl_khr_fp16")) runtime.add_capabilities("fp16");
  if (DeviceInfo<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT)) runtime.add_capabilities("images");
  if (extensions.contains("cl_khr_int64_base_atomics")) runtime.add_capabilities("int64_atomics");
  // All of a CPU's groups see the same memory, which OpenCL 1.2 does not promise of other devices.
  if ((DeviceInfo<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0) {
    runtime.add_capabilities("coherent_memory");
  }
  for (const std::string& extension : extensions) runtime.add_capabilities(extension);

  runtime.set_max_group_size(DeviceInfo<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
  if (extensions.contains("cl_amd_device_attribute_query")) {
    const auto most = DeviceInfo<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE_AMD);
    if (most > runtime.max_group_size()) runtime.set_max_required_group_size(most);
  }
  std::vector<size_t> widths(DeviceInfo<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS), 1);
  clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, widths.size() * sizeof(size_t),
                  widths.data(), nullptr);
  widths.resize(3, 1);
  for (const size_t width : widths) runtime.add_max_group_dimensions(width);
  runtime.set_local_memory_bytes(DeviceInfo<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE));
  runtime.set_max_buffer_bytes(DeviceInfo<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
  if (!DeviceInfo<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE)) {
    runtime.set_cannot_build("its OpenCL runtime has no compiler, and takes only binaries");
  }
  // PoCL numbers groups in 32 bits. A known-answer kernel would take minutes to show that.
  if (IsPoclCpu(listed)) runtime.add_defects()->set_name(schema::kManyGroups);
  return runtime;
}

v1::Device Describe(const ListedDevice& listed) {
  cl_device_id id = listed.device;
  const Extensions extensions = ExtensionsOf(id);
  v1::Device device;
  device.set_kind(KindOf(id));
  device.set_name(DeviceText(id, CL_DEVICE_NAME));
  device.set_memory_bytes(DeviceInfo<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE));
  device.set_compute_units(DeviceInfo<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS));
  device.set_clock_mhz(DeviceInfo<cl_uint>(id, CL_DEVICE_MAX_CLOCK_FREQUENCY));
  device.set_uuid(Uuid(id, extensions));
  device.set_pci_address(PciAddress(listed, extensions));
  *device.add_runtimes() = DescribeRuntime(listed, extensions);
  return device;
}

ContextHandle OpenContext(const ListedDevice& listed, cl_int& code) {
  const std::array<cl_context_properties, 3> properties = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(listed.platform), 0};
  return ContextHandle(
      clCreateContext(properties.data(), 1, &listed.device, nullptr, nullptr, &code));
}

// Those that every kind of image can have.
std::set<uint32_t> ImageFormats(const ListedDevice& listed) {
  cl_int code = CL_SUCCESS;
  const ContextHandle context = OpenContext(listed, code);
  const auto formats_of = [&](cl_mem_object_type type) {
    std::vector<cl_image_format> formats(1024);
    cl_uint count = 0;
    clGetSupportedImageFormats(context.get(), CL_MEM_READ_WRITE, type, formats.size(),
                               formats.data(), &count);
    formats.resize(std::min<size_t>(formats.size(), count));
    if (IsPoclCpu(listed)) std::erase_if(formats, schema::IsSingleHalf);
    std::set<uint32_t> packed;
    for (const cl_image_format& format : formats) packed.insert(schema::PackFormat(format));
    return packed;
  };
  if (!context) return {};
  std::set<uint32_t> common = formats_of(CL_MEM_OBJECT_IMAGE2D);
  const std::set<uint32_t> volumes = formats_of(CL_MEM_OBJECT_IMAGE3D);
  std::erase_if(common, [&](uint32_t format) { return !volumes.contains(format); });
  return common;
}

v1::OpenClLimits LimitsOf(const ListedDevice& listed, bool known) {
  v1::OpenClLimits limits;
  for (const schema::DeviceLimit& limit : schema::kDeviceLimits) {
    v1::OpenClLimits::Value& value = *limits.add_values();
    value.set_name(limit.name);
    value.set_value(limit.size_bytes == sizeof(cl_uint)
                        ? DeviceInfo<cl_uint>(listed.device, limit.name)
                        : DeviceInfo<cl_ulong>(listed.device, limit.name));
  }
  // Asking for the formats opens the device, which could take it from its executor.
  if (!known && DeviceInfo<cl_bool>(listed.device, CL_DEVICE_IMAGE_SUPPORT) &&
      KindOf(listed.device) != v1::Device::FPGA) {
    for (const uint32_t format : ImageFormats(listed)) limits.add_image_formats(format);
  }
  return limits;
}

}  // namespace

internal::Discovery Discover(const std::set<std::string>& known) {
  DeviceList list = ListDevices();
  const std::vector<std::string> keys = KeysOf(list);
  internal::Discovery discovery;
  for (size_t position = 0; position < keys.size(); ++position) {
    const ListedDevice& listed = list.devices[position];
    const std::string& key = keys[position];
    if (known.contains(key) && IsIntelBoard(listed)) {
      discovery.add_unchanged(key);
    } else if (IsAvailable(listed)) {
      v1::Device& device = *discovery.add_devices() = Describe(listed);
      *device.mutable_runtimes(0)->mutable_opencl() = LimitsOf(listed, known.contains(key));
      discovery.add_keys(key);
    } else {
      list.problems.push_back(absl::StrCat("device ", key, " of ",
                                           PlatformText(listed.platform, CL_PLATFORM_NAME),
                                           " is not available, and may be in use"));
    }
  }
  if (discovery.keys().empty() && discovery.unchanged().empty()) {
    discovery.set_problem(absl::StrJoin(list.problems, "; "));
  }
  return discovery;
}

absl::StatusOr<Device> OpenDevice(const std::string& key) {
  const DeviceList list = ListDevices();
  ENCKE_ASSIGN(const size_t position, executor::PositionOf(key, KeysOf(list)));
  const ListedDevice& listed = list.devices[position];
  Device device{.id = listed.device, .description = Describe(listed)};
  device.has_memory_banks = IsXilinx(listed);
  // XRT claims unified memory for every board, though a PCIe card has its own.
  device.shares_host_memory =
      !IsXilinx(listed) && DeviceInfo<cl_bool>(device.id, CL_DEVICE_HOST_UNIFIED_MEMORY);
  const bool pocl_cpu = IsPoclCpu(listed);
  device.writes_in_place = pocl_cpu && device.shares_host_memory;
  device.compiles_at_launch = device.lacks_single_half_images = pocl_cpu;
  const std::string& name = device.description.name();
  device.runs_in_enqueue = name.starts_with("basic") || name.starts_with("cpu-minimal");
  device.max_constant_bytes = DeviceInfo<cl_ulong>(device.id, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
  device.buffer_alignment_bytes =
      std::max(1U, DeviceInfo<cl_uint>(device.id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8);
  device.rounds_correctly = DeviceInfo<cl_device_fp_config>(device.id, CL_DEVICE_SINGLE_FP_CONFIG) &
                            CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;

  cl_int code = CL_SUCCESS;
  device.context = OpenContext(listed, code);
  ENCKE_TRY(Check(code, "opening the device"));
  device.queue.reset(
      clCreateCommandQueue(device.context.get(), device.id, CL_QUEUE_PROFILING_ENABLE, &code));
  ENCKE_TRY(Check(code, "making a command queue"));
  return device;
}

}  // namespace encke::opencl
