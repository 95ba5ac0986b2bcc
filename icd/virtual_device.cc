#include "icd/virtual_device.h"

#include <algorithm>

#include "client/program_pool.h"
#include "proto/opencl_limits.h"
#include "proto/runtimes.h"

namespace encke::icd {
namespace {

// OpenCL 1.2 requires these, and the port to CUDA has them too.
constexpr const char* kCoreExtensions[] = {
    "cl_khr_byte_addressable_store", "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics", "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics"};
// The extensions that add only to the kernel language, each with the capability that shows it.
constexpr std::pair<const char*, const char*> kOptionalExtensions[] = {
    {"cl_khr_fp64", "fp64"},
    {"cl_khr_fp16", "cl_khr_fp16"},
    {"cl_khr_int64_base_atomics", "int64_atomics"},
    {"cl_khr_int64_extended_atomics", "cl_khr_int64_extended_atomics"},
    {"cl_khr_3d_image_writes", "cl_khr_3d_image_writes"}};

bool Compiles(const v1::Device& device) {
  const v1::Runtime* runtime = schema::RuntimeFor(device, v1::API_OPENCL);
  return runtime != nullptr && runtime->cannot_build().empty() && device.kind() != v1::Device::FPGA;
}

std::vector<cl_image_format> FormatsOf(const v1::OpenClLimits& limits) {
  std::vector<cl_image_format> formats;
  const auto add_if_offered = [&](const cl_image_format& format) {
    if (std::ranges::count(limits.image_formats(), schema::PackFormat(format)) > 0) {
      formats.push_back(format);
    }
  };
  for (const schema::ChannelOrder& order : schema::kChannelOrders) {
    for (const schema::ChannelType& type : schema::kChannelTypes) {
      add_if_offered({order.order, type.plain});
      if (type.normalized != type.plain) add_if_offered({order.order, type.normalized});
    }
  }
  return formats;
}

}  // namespace

VirtualDevice::VirtualDevice(std::span<const v1::Device> eligible)
    : hardware_(client::BestDevice(eligible)),
      pool_compiles_(std::ranges::any_of(eligible, Compiles)),
      pool_has_board_(std::ranges::count(eligible, v1::Device::FPGA, &v1::Device::kind) > 0) {
  const v1::Runtime* opencl = schema::RuntimeFor(hardware_, v1::API_OPENCL);
  if (opencl != nullptr) {
    runtime_ = *opencl;
  } else if (!hardware_.runtimes().empty()) {
    runtime_ = hardware_.runtimes(0);
  }
  runtime_.mutable_max_group_dimensions()->Resize(3, 1);
  const uint64_t room_bytes = schema::RoomForContexts(hardware_);
  hardware_.set_memory_bytes(std::min(hardware_.memory_bytes(), room_bytes));
  runtime_.set_max_buffer_bytes(std::min(runtime_.max_buffer_bytes(), room_bytes));
  image_formats_ = FormatsOf(runtime_.opencl());
  features_.set_images(!image_formats_.empty());
  for (const char* extension : kCoreExtensions) features_.add_extensions(extension);
  for (const auto& [extension, capability] : kOptionalExtensions) {
    if (std::ranges::count(runtime_.capabilities(), capability) > 0) {
      features_.add_extensions(extension);
    }
  }
}

bool VirtualDevice::Has(const std::string& extension) const {
  return std::ranges::count(features_.extensions(), extension) > 0;
}

uint64_t VirtualDevice::Limit(cl_device_info name) const {
  for (const v1::OpenClLimits::Value& given : runtime_.opencl().values()) {
    if (given.name() == name) return given.value();
  }
  return std::ranges::find(schema::kDeviceLimits, name, &schema::DeviceLimit::name)->fallback;
}

// On a GPU the limit depends on the registers of the compiled kernel, and the kernel may yet move
// to another. The GPUs of NVIDIA, AMD and Intel run 256 work-items of any kernel.
uint64_t VirtualDevice::kernel_group_size() const {
  constexpr uint64_t kOnAnyGpu = 256;
  const uint64_t most = runtime_.max_group_size();
  return hardware_.kind() == v1::Device::CPU ? most : std::min(most, kOnAnyGpu);
}

}  // namespace encke::icd
