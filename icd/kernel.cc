#include "icd/kernel.h"

#include <algorithm>
#include <array>

#include "base/saturating.h"
#include "icd/image.h"
#include "icd/pool.h"
#include "icd/sampler.h"
#include "proto/runtimes.h"

namespace encke::icd {
namespace {

using Declared = v1::KernelInterface::Argument;

constexpr std::pair<std::string_view, cl_mem_object_type> kImageTypes[] = {
    {"image1d_t", CL_MEM_OBJECT_IMAGE1D},
    {"image1d_buffer_t", CL_MEM_OBJECT_IMAGE1D_BUFFER},
    {"image1d_array_t", CL_MEM_OBJECT_IMAGE1D_ARRAY},
    {"image2d_t", CL_MEM_OBJECT_IMAGE2D},
    {"image2d_array_t", CL_MEM_OBJECT_IMAGE2D_ARRAY},
    {"image3d_t", CL_MEM_OBJECT_IMAGE3D}};

// An argument as clSetKernelArg gets it.
struct Given {
  template <typename Handle>
  Handle AsHandle() const {
    Require(size == sizeof(void*), CL_INVALID_ARG_SIZE);
    Handle handle = nullptr;
    if (value != nullptr) std::memcpy(static_cast<void*>(&handle), value, sizeof(void*));
    return handle;
  }

  size_t size;
  const void* value;
};

Kernel::Argument LocalArgument(const Given& given) {
  Require(given.value == nullptr, CL_INVALID_ARG_VALUE);
  Require(given.size > 0, CL_INVALID_ARG_SIZE);
  Kernel::Argument argument;
  argument.binding.set_local_bytes(given.size);
  return argument;
}

Kernel::Argument ValueArgument(const Declared& declared, const Given& given) {
  Require(given.value != nullptr, CL_INVALID_ARG_VALUE);
  Require(given.size > 0 && (declared.value_bytes() == 0 || given.size == declared.value_bytes()),
          CL_INVALID_ARG_SIZE);
  Kernel::Argument argument;
  argument.binding.set_bytes(static_cast<const char*>(given.value), given.size);
  return argument;
}

Kernel::Argument SamplerArgument(const Given& given) {
  Require(given.value != nullptr, CL_INVALID_ARG_VALUE);
  Kernel::Argument argument;
  *argument.binding.mutable_sampler() = Find<Sampler>(given.AsHandle<cl_sampler>())->settings;
  return argument;
}

void RequireImageFits(const Declared& declared, const Memory& image) {
  const cl_uint access = declared.access_qualifier();
  const cl_mem_flags flags = image.facts.flags;
  for (const auto& [name, type] : kImageTypes) {
    Require(declared.type_name() != name || image.type() == type, CL_INVALID_MEM_OBJECT);
  }
  Require((access != CL_KERNEL_ARG_ACCESS_READ_ONLY || (flags & CL_MEM_WRITE_ONLY) == 0) &&
              (access != CL_KERNEL_ARG_ACCESS_WRITE_ONLY || (flags & CL_MEM_READ_ONLY) == 0),
          CL_INVALID_ARG_VALUE);
}

Kernel::Argument MemoryArgument(const Kernel& kernel, const Declared& declared,
                                const Given& given) {
  const bool takes_image = declared.address_qualifier() != 0 &&
                           !declared.type_name().ends_with('*') &&
                           declared.access_qualifier() != CL_KERNEL_ARG_ACCESS_NONE;
  Kernel::Argument argument;
  auto* const handle = given.AsHandle<cl_mem>();
  if (handle == nullptr && !takes_image) {
    argument.binding.set_null(true);
    return argument;
  }
  Require(given.value != nullptr, CL_INVALID_ARG_VALUE);
  const MemoryPtr memory = Find<Memory>(handle);
  Require(memory->facts.context == kernel.program->context &&
              (declared.address_qualifier() == 0 || memory->facts.image.has_value() == takes_image),
          CL_INVALID_MEM_OBJECT);
  if (memory->facts.image) {
    RequireImageFits(declared, *memory);
    *argument.binding.mutable_image() = LayoutOf(*memory->facts.image);
  }
  argument.memory = memory;
  argument.binding.mutable_buffer();
  argument.binding.set_written(declared.address_qualifier() != CL_KERNEL_ARG_ADDRESS_CONSTANT &&
                               declared.access_qualifier() != CL_KERNEL_ARG_ACCESS_READ_ONLY);
  return argument;
}

// A board's binary may tell nothing of its parameters, and then the argument must show its kind.
Kernel::Argument UndeclaredArgument(const Kernel& kernel, const Given& given) {
  if (given.value == nullptr) return LocalArgument(given);
  const auto object = given.size == sizeof(void*) ? Lookup(given.AsHandle<void*>()) : nullptr;
  if (std::dynamic_pointer_cast<Memory>(object)) return MemoryArgument(kernel, {}, given);
  return std::dynamic_pointer_cast<Sampler>(object) ? SamplerArgument(given)
                                                    : ValueArgument({}, given);
}

Kernel::Argument ArgumentFor(const Kernel& kernel, const Declared& declared, const Given& given) {
  if (declared.type_name() == "sampler_t") return SamplerArgument(given);
  switch (declared.address_qualifier()) {
    case 0:
      return UndeclaredArgument(kernel, given);
    case CL_KERNEL_ARG_ADDRESS_LOCAL:
      return LocalArgument(given);
    case CL_KERNEL_ARG_ADDRESS_PRIVATE:
      return ValueArgument(declared, given);
    default:
      return MemoryArgument(kernel, declared, given);
  }
}

const Declared& DeclaredAt(const Kernel& kernel, cl_uint position) {
  Require(std::cmp_less(position, kernel.interface.arguments_size()), CL_INVALID_ARG_INDEX);
  return kernel.interface.arguments(static_cast<int>(position));
}

void SetKernelArg(cl_kernel handle, cl_uint position, size_t size, const void* value) {
  const KernelPtr kernel = Find<Kernel>(handle);
  kernel->SetArgument(position, ArgumentFor(*kernel, DeclaredAt(*kernel, position), {size, value}));
}

cl_kernel CreateKernel(cl_program handle, const char* name) {
  ProgramPtr program = Find<Program>(handle);
  const std::shared_ptr<Executable> executable = program->executable();
  if (name == nullptr) throw Error(CL_INVALID_VALUE);
  const auto& kernels = executable->interface().kernels();
  const auto found = std::ranges::find(kernels, name, &v1::KernelInterface::name);
  Require(found != kernels.end(), CL_INVALID_KERNEL_NAME);
  return Publish(std::make_shared<Kernel>(std::move(program), executable, *found));
}

void CreateKernelsInProgram(cl_program handle, cl_uint capacity, cl_kernel* kernels,
                            cl_uint* count) {
  const ProgramPtr program = Find<Program>(handle);
  const std::shared_ptr<Executable> executable = program->executable();
  const auto& described = executable->interface().kernels();
  Require(kernels == nullptr || std::cmp_greater_equal(capacity, described.size()),
          CL_INVALID_VALUE);
  for (int i = 0; kernels != nullptr && i < described.size(); ++i) {
    kernels[i] = Publish(std::make_shared<Kernel>(program, executable, described[i]));
  }
  if (count != nullptr) *count = described.size();
}

cl_kernel CloneKernel(cl_kernel handle) {
  const KernelPtr kernel = Find<Kernel>(handle);
  const auto clone =
      std::make_shared<Kernel>(kernel->program, kernel->executable, kernel->interface);
  size_t position = 0;
  for (const Kernel::Argument& argument : kernel->arguments()) {
    clone->SetArgument(position++, argument);
  }
  return Publish(clone);
}

void GetKernelInfo(cl_kernel handle, cl_kernel_info name, size_t capacity, void* value,
                   size_t* size) {
  const KernelPtr kernel = Find<Kernel>(handle);
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_KERNEL_FUNCTION_NAME:
      return answer.GiveText(kernel->interface.name());
    case CL_KERNEL_NUM_ARGS:
      return answer.Give<cl_uint>(kernel->interface.arguments_size());
    case CL_KERNEL_REFERENCE_COUNT:
      return answer.Give<cl_uint>(kernel->references());
    case CL_KERNEL_CONTEXT:
      return answer.Give<cl_context>(kernel->program->context->handle());
    case CL_KERNEL_PROGRAM:
      return answer.Give<cl_program>(kernel->program->handle());
    case CL_KERNEL_ATTRIBUTES:
      return answer.GiveText(kernel->interface.attributes());
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

void GetKernelArgInfo(cl_kernel handle, cl_uint position, cl_kernel_arg_info name, size_t capacity,
                      void* value, size_t* size) {
  const KernelPtr kernel = Find<Kernel>(handle);
  const Declared& declared = DeclaredAt(*kernel, position);
  Require(declared.address_qualifier() != 0 && kernel->program->state().tells_of_arguments,
          CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_KERNEL_ARG_ADDRESS_QUALIFIER:
      return answer.Give<cl_kernel_arg_address_qualifier>(declared.address_qualifier());
    case CL_KERNEL_ARG_ACCESS_QUALIFIER:
      return answer.Give<cl_kernel_arg_access_qualifier>(declared.access_qualifier());
    case CL_KERNEL_ARG_TYPE_NAME:
      return answer.GiveText(declared.type_name());
    case CL_KERNEL_ARG_TYPE_QUALIFIER:
      return answer.Give<cl_kernel_arg_type_qualifier>(declared.type_qualifier());
    case CL_KERNEL_ARG_NAME:
      return answer.GiveText(declared.name());
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

void GetKernelWorkGroupInfo(cl_kernel handle, cl_device_id device, cl_kernel_work_group_info name,
                            size_t capacity, void* value, size_t* size) {
  const KernelPtr kernel = Find<Kernel>(handle);
  Require(device == nullptr || device == TheDevice(), CL_INVALID_DEVICE);
  const VirtualDevice& offered = Pool::Get().device();
  std::array<size_t, 3> required{};
  const auto& given = kernel->interface.required_local();
  std::copy_n(given.begin(), std::min(given.size(), 3), required.begin());
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_KERNEL_WORK_GROUP_SIZE:
      return answer.Give<size_t>(std::clamp(required[0] * required[1] * required[2],
                                            offered.kernel_group_size(),
                                            encke::schema::MaxGroupSize(offered.runtime(), true)));
    case CL_KERNEL_COMPILE_WORK_GROUP_SIZE:
      return answer.GiveList<size_t>(required);
    case CL_KERNEL_LOCAL_MEM_SIZE:
      return answer.Give<cl_ulong>(LocalBytes(*kernel, kernel->arguments()));
    case CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE:
      // A vector of floats on a CPU, and a warp on a GPU.
      return answer.Give<size_t>(offered.hardware().kind() == v1::Device::GPU ? 32 : 8);
    case CL_KERNEL_PRIVATE_MEM_SIZE:
      return answer.Give<cl_ulong>(0);
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

}  // namespace

Kernel::Kernel(ProgramPtr owner, std::shared_ptr<Executable> built,
               const v1::KernelInterface& described)
    : program(std::move(owner)),
      executable(std::move(built)),
      interface(described),
      arguments_(described.arguments_size()) {
  ++program->kernel_count;
}

void Kernel::SetArgument(size_t position, Argument argument) {
  const std::lock_guard lock(mutex_);
  arguments_[position] = std::move(argument);
}

std::vector<Kernel::Argument> Kernel::arguments() const {
  const std::lock_guard lock(mutex_);
  return arguments_;
}

uint64_t LocalBytes(const Kernel& kernel, std::span<const Kernel::Argument> arguments) {
  uint64_t bytes = kernel.interface.static_local_bytes();
  for (const Kernel::Argument& argument : arguments) {
    bytes = SaturatingAdd(bytes, argument.binding.local_bytes());
  }
  return bytes;
}

void AddKernelCalls(cl_icd_dispatch& table) {
  table.clCreateKernel = kEntry<CreateKernel>;
  table.clCreateKernelsInProgram = kEntry<CreateKernelsInProgram>;
  table.clCloneKernel = kEntry<CloneKernel>;
  table.clRetainKernel = kEntry<Retain<Kernel>>;
  table.clReleaseKernel = kEntry<Release<Kernel>>;
  table.clSetKernelArg = kEntry<SetKernelArg>;
  table.clGetKernelInfo = kEntry<GetKernelInfo>;
  table.clGetKernelArgInfo = kEntry<GetKernelArgInfo>;
  table.clGetKernelWorkGroupInfo = kEntry<GetKernelWorkGroupInfo>;
}

}  // namespace encke::icd
