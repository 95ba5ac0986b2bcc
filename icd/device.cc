// The calls that list and describe the platform and its device.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "icd/context.h"
#include "icd/pool.h"
#include "proto/opencl_limits.h"

namespace encke::icd {
namespace {

constexpr char kVersion[] = "OpenCL 1.2 Encke " ENCKE_VERSION;
constexpr char kProfile[] = "FULL_PROFILE";

void RequirePlatform(cl_platform_id platform) {
  Require(platform == nullptr || platform == ThePlatform(), CL_INVALID_PLATFORM);
}

void RequireDevice(cl_device_id device) { Require(device == TheDevice(), CL_INVALID_DEVICE); }

template <typename T>
void RequireRoomForList(cl_uint capacity, const T* items, const cl_uint* count) {
  Require(items != nullptr ? capacity > 0 : count != nullptr, CL_INVALID_VALUE);
}

void GetPlatformIds(cl_uint capacity, cl_platform_id* platforms, cl_uint* count) {
  RequireRoomForList(capacity, platforms, count);
  if (platforms != nullptr) platforms[0] = ThePlatform();
  if (count != nullptr) *count = 1;
}

std::string PlatformText(cl_platform_info name) {
  switch (name) {
    case CL_PLATFORM_PROFILE:
      return kProfile;
    case CL_PLATFORM_VERSION:
      return kVersion;
    case CL_PLATFORM_NAME:
    case CL_PLATFORM_VENDOR:
      return schema::kEnckePlatform;
    case CL_PLATFORM_EXTENSIONS:
      return "cl_khr_icd";
    case CL_PLATFORM_ICD_SUFFIX_KHR:
      return "ENCKE";
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

void GetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t capacity, void* value,
                     size_t* size) {
  RequirePlatform(platform);
  Answer(capacity, value, size).GiveText(PlatformText(name));
}

void GetDeviceIds(cl_platform_id platform, cl_device_type type, cl_uint capacity,
                  cl_device_id* devices, cl_uint* count) {
  RequirePlatform(platform);
  RequireRoomForList(capacity, devices, count);
  if (count != nullptr) *count = 0;
  RequireDeviceOfType(type);
  if (devices != nullptr) devices[0] = TheDevice();
  if (count != nullptr) *count = 1;
}

std::optional<std::string> DeviceText(const VirtualDevice& device, cl_device_info name) {
  switch (name) {
    // The hardware goes unnamed, since programs take a vendor's own paths if they see its name.
    case CL_DEVICE_NAME:
      return "Encke pool";
    case CL_DEVICE_VENDOR:
      return schema::kEnckePlatform;
    case CL_DRIVER_VERSION:
      return ENCKE_VERSION;
    case CL_DEVICE_PROFILE:
      return kProfile;
    case CL_DEVICE_VERSION:
      return kVersion;
    case CL_DEVICE_OPENCL_C_VERSION:
      return "OpenCL C 1.2 Encke";
    case CL_DEVICE_EXTENSIONS:
      return absl::StrJoin(device.features().extensions(), " ") + " cl_khr_icd";
    case CL_DEVICE_BUILT_IN_KERNELS:
      return "";
    default:
      return std::nullopt;
  }
}

std::optional<cl_uint> DeviceWord(const VirtualDevice& device, cl_device_info name) {
  switch (name) {
    case CL_DEVICE_MAX_COMPUTE_UNITS:
      return device.hardware().compute_units();
    case CL_DEVICE_MAX_CLOCK_FREQUENCY:
      return device.hardware().clock_mhz();
    case CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS:
      return 3;
    case CL_DEVICE_ADDRESS_BITS:
      return 64;
    case CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE:
      return sizeof(cl_long16);
    case CL_DEVICE_IMAGE_SUPPORT:
      return device.features().images();
    case CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE:
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE:
      return device.Has("cl_khr_fp64") ? device.Limit(name) : 0;
    case CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF:
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF:
      return device.Has("cl_khr_fp16") ? device.Limit(name) : 0;
    case CL_DEVICE_ENDIAN_LITTLE:
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE:
    case CL_DEVICE_LINKER_AVAILABLE:
    case CL_DEVICE_PREFERRED_INTEROP_USER_SYNC:
    case CL_DEVICE_REFERENCE_COUNT:
      return 1;
    case CL_DEVICE_VENDOR_ID:
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
    case CL_DEVICE_PARTITION_MAX_SUB_DEVICES:
      return 0;
    default:
      return std::nullopt;
  }
}

// On a 64-bit host, sizes, bit fields and properties are all of this type.
std::optional<uint64_t> DeviceNumber(const Pool& pool, cl_device_info name) {
  constexpr cl_device_fp_config kFullIeee = CL_FP_FMA | CL_FP_ROUND_TO_NEAREST |
                                            CL_FP_ROUND_TO_ZERO | CL_FP_ROUND_TO_INF |
                                            CL_FP_INF_NAN | CL_FP_DENORM;
  const VirtualDevice& device = pool.device();
  switch (name) {
    case CL_DEVICE_TYPE:
      return pool.device_type();
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return device.runtime().max_group_size();
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
      return device.runtime().max_buffer_bytes();
    case CL_DEVICE_GLOBAL_MEM_SIZE:
      return device.hardware().memory_bytes();
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return device.runtime().local_memory_bytes();
    case CL_DEVICE_DOUBLE_FP_CONFIG:
      return device.Has("cl_khr_fp64") ? kFullIeee : 0;
    case CL_DEVICE_HALF_FP_CONFIG:
      return device.Has("cl_khr_fp16") ? CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN : 0;
    case CL_DEVICE_EXECUTION_CAPABILITIES:
      return CL_EXEC_KERNEL;
    case CL_DEVICE_QUEUE_PROPERTIES:
      return CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
    case CL_DEVICE_PROFILING_TIMER_RESOLUTION:
      return 1;
    case CL_DEVICE_PARTITION_PROPERTIES:
    case CL_DEVICE_PARTITION_AFFINITY_DOMAIN:
    case CL_DEVICE_PARTITION_TYPE:
    case CL_DEVICE_PARENT_DEVICE:
      return 0;
    default:
      return std::nullopt;
  }
}

void GetDeviceInfo(cl_device_id handle, cl_device_info name, size_t capacity, void* value,
                   size_t* size) {
  static_assert(sizeof(size_t) == sizeof(uint64_t));
  RequireDevice(handle);
  const Pool& pool = Pool::Get();
  const VirtualDevice& device = pool.device();
  const Answer answer(capacity, value, size);
  if (const auto text = DeviceText(device, name)) return answer.GiveText(*text);
  if (const auto word = DeviceWord(device, name)) return answer.Give<cl_uint>(*word);
  if (const auto number = DeviceNumber(pool, name)) return answer.Give<uint64_t>(*number);
  if (name == CL_DEVICE_PLATFORM) return answer.Give<cl_platform_id>(ThePlatform());
  if (name == CL_DEVICE_MAX_WORK_ITEM_SIZES) {
    return answer.GiveList<uint64_t>({device.runtime().max_group_dimensions().data(), 3});
  }
  const auto* limit = std::ranges::find(schema::kDeviceLimits, name, &schema::DeviceLimit::name);
  Require(limit != std::end(schema::kDeviceLimits), CL_INVALID_VALUE);
  if (limit->size_bytes == sizeof(cl_uint)) return answer.Give<cl_uint>(device.Limit(name));
  answer.Give<uint64_t>(device.Limit(name));
}

// The device lists no way to be partitioned.
void CreateSubDevices(cl_device_id device, const cl_device_partition_property* /*properties*/,
                      cl_uint /*capacity*/, cl_device_id* /*devices*/, cl_uint* /*count*/) {
  RequireDevice(device);
  throw Error(CL_INVALID_VALUE);
}

void UnloadCompiler() {}

void UnloadPlatformCompiler(cl_platform_id platform) {
  Require(platform == ThePlatform(), CL_INVALID_PLATFORM);
}

}  // namespace

void AddDeviceCalls(cl_icd_dispatch& table) {
  table.clGetPlatformIDs = kEntry<GetPlatformIds>;
  table.clGetPlatformInfo = kEntry<GetPlatformInfo>;
  table.clGetDeviceIDs = kEntry<GetDeviceIds>;
  table.clGetDeviceInfo = kEntry<GetDeviceInfo>;
  table.clCreateSubDevices = kEntry<CreateSubDevices>;
  table.clRetainDevice = table.clReleaseDevice = kEntry<RequireDevice>;
  table.clUnloadCompiler = kEntry<UnloadCompiler>;
  table.clUnloadPlatformCompiler = kEntry<UnloadPlatformCompiler>;
}

}  // namespace encke::icd
