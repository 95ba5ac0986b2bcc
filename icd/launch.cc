// The calls that launch a kernel. What a device would refuse is refused here, since a command that
// fails in the pool ends its whole context.
#include <algorithm>

#include "base/saturating.h"
#include "base/status.h"
#include "icd/kernel.h"
#include "icd/pool.h"
#include "proto/runtimes.h"

namespace encke::icd {
namespace {

struct Range {
  cl_uint dimensions;
  const size_t* offset;
  const size_t* global;
  const size_t* local;
};

void CheckGroups(const v1::Launch& launch, const Kernel& kernel, const v1::Runtime& runtime) {
  const auto& required = kernel.interface.required_local();
  Require(required.empty() || !launch.local().empty(), CL_INVALID_WORK_GROUP_SIZE);
  for (int axis = 0; axis < required.size(); ++axis) {
    Require(required[axis] == (axis < launch.local_size() ? launch.local(axis) : 1),
            CL_INVALID_WORK_GROUP_SIZE);
  }
  uint64_t items = 1;
  for (int axis = 0; axis < launch.local_size(); ++axis) {
    const uint64_t size = launch.local(axis);
    Require(size <= runtime.max_group_dimensions(axis), CL_INVALID_WORK_ITEM_SIZE);
    if (size == 0 || launch.global(axis) % size != 0) throw Error(CL_INVALID_WORK_GROUP_SIZE);
    items *= size;
  }
  Require(items <= schema::MaxGroupSize(runtime, !required.empty()), CL_INVALID_WORK_GROUP_SIZE);
}

v1::Launch LaunchOf(const Range& range) {
  Require(range.dimensions >= 1 && range.dimensions <= 3, CL_INVALID_WORK_DIMENSION);
  if (range.global == nullptr) throw Error(CL_INVALID_GLOBAL_WORK_SIZE);
  v1::Launch launch;
  for (cl_uint axis = 0; axis < range.dimensions; ++axis) {
    Require(range.global[axis] > 0, CL_INVALID_GLOBAL_WORK_SIZE);
    launch.add_global(range.global[axis]);
    if (range.local != nullptr) launch.add_local(range.local[axis]);
    if (range.offset == nullptr) continue;
    Require(range.offset[axis] <= SIZE_MAX - range.global[axis], CL_INVALID_GLOBAL_OFFSET);
    launch.add_offset(range.offset[axis]);
  }
  if (std::ranges::count(launch.offset(), 0) == launch.offset_size()) launch.clear_offset();
  return launch;
}

// Moves the kernel's arguments into the call, and returns the memory that they name.
std::vector<MemoryPtr> BindArguments(const Kernel& kernel, const VirtualDevice& device,
                                     v1::Call& call) {
  std::vector<Kernel::Argument> arguments = kernel.arguments();
  const uint64_t local_bytes = LocalBytes(kernel, arguments);
  std::vector<MemoryPtr> memories;
  for (Kernel::Argument& argument : arguments) {
    const cl_uint space = kernel.interface.arguments(call.bindings_size()).address_qualifier();
    Require(argument.binding.value_case() != v1::Binding::VALUE_NOT_SET, CL_INVALID_KERNEL_ARGS);
    if (argument.binding.has_buffer()) {
      const MemoryPtr& memory = memories.emplace_back(argument.memory.lock());
      Require(memory != nullptr, CL_INVALID_KERNEL_ARGS);
      Require(space != CL_KERNEL_ARG_ADDRESS_CONSTANT ||
                  memory->facts.size_bytes <= device.Limit(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE),
              CL_OUT_OF_RESOURCES);
    }
    call.add_bindings()->Swap(&argument.binding);
  }
  Require(local_bytes <= device.runtime().local_memory_bytes(), CL_OUT_OF_RESOURCES);
  return memories;
}

void EnqueueKernel(cl_command_queue queue_handle, cl_kernel kernel_handle, cl_command_type type,
                   const Range& range, const EventArguments& events) {
  const QueuePtr queue = Find<Queue>(queue_handle);
  const KernelPtr kernel = Find<Kernel>(kernel_handle);
  Require(kernel->program->context == queue->context, CL_INVALID_CONTEXT);
  const VirtualDevice& device = Pool::Get().device();
  v1::Call call;
  std::vector<MemoryPtr> memories = BindArguments(*kernel, device, call);
  CheckGroups(*call.mutable_launch() = LaunchOf(range), *kernel, device.runtime());
  auto issue = [read = kernel->executable->KernelNamed(kernel->interface.name()),
                call = std::move(call), memories = std::move(memories)](
                   client::Context& context) mutable -> absl::StatusOr<client::Event> {
    ENCKE_TRY(read.status());
    std::vector<client::DeviceArray> arrays;
    arrays.reserve(memories.size());
    for (const MemoryPtr& memory : memories) {
      ENCKE_ASSIGN(client::DeviceArray array, memory->View(context, 0, memory->facts.size_bytes));
      arrays.push_back(std::move(array));
    }
    return context.Launch(*read, std::move(call), arrays);
  };
  Enqueue(queue, type, events, {std::move(issue)});
}

void EnqueueNdRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                          const size_t* offset, const size_t* global, const size_t* local,
                          cl_uint count, const cl_event* wait_list, cl_event* event) {
  EnqueueKernel(queue, kernel, CL_COMMAND_NDRANGE_KERNEL, {dimensions, offset, global, local},
                {count, wait_list, event});
}

void EnqueueTask(cl_command_queue queue, cl_kernel kernel, cl_uint count, const cl_event* wait_list,
                 cl_event* event) {
  const size_t one = 1;
  EnqueueKernel(queue, kernel, CL_COMMAND_TASK, {1, nullptr, &one, &one},
                {count, wait_list, event});
}

}  // namespace

void AddLaunchCalls(cl_icd_dispatch& table) {
  table.clEnqueueNDRangeKernel = kEntry<EnqueueNdRangeKernel>;
  table.clEnqueueTask = kEntry<EnqueueTask>;
}

}  // namespace encke::icd
