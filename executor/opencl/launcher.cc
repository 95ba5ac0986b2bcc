#include "executor/opencl/launcher.h"

#include <algorithm>

#include "base/status.h"
#include "executor/opencl/memory_arguments.h"

namespace encke::opencl {

absl::StatusOr<std::unique_ptr<Launcher>> Launcher::Create(
    Queue& queue, const executor::Schedule& schedule,
    std::span<const executor::KernelBuffer> buffers, bool timed) {
  auto launcher = std::make_unique<Launcher>(queue, timed);
  for (const executor::Schedule::Step& given : schedule.steps()) {
    ENCKE_ASSIGN(Kernel* const kernel,
                 static_cast<Kernel&>(*given.kernel).For(given.call->launch(), buffers));
    Step step{*kernel, *given.call};
    ENCKE_ASSIGN(step.geometry, step.kernel.Check(given, buffers));
    const auto twin = std::ranges::find_if(launcher->steps_, [&](const Step& earlier) {
      return &earlier.kernel == &step.kernel &&
             earlier.call.bindings_size() == step.call.bindings_size();
    });
    ENCKE_ASSIGN(step.extras,
                 Extras::For(queue.device(), step.kernel.UnboundExtras(step.call), step.call,
                             twin != launcher->steps_.end() ? &twin->extras : nullptr));
    for (int position = 0; position < step.call.bindings_size(); ++position) {
      const v1::Binding& binding = step.call.bindings(position);
      if (binding.has_sampler()) {
        ENCKE_ASSIGN(step.samplers[position], MakeSampler(queue.device(), binding.sampler()));
      } else if (const auto slot = given.slots[position]; slot && binding.has_image()) {
        ENCKE_TRY(Image::CheckLayout(binding.image(), buffers[*slot].view.size_bytes));
      }
    }
    launcher->steps_.push_back(std::move(step));
    if (queue.device().has_memory_banks) launcher->first_slots_.push_back(given.slots);
  }
  return launcher;
}

void Launcher::Introduce(uint32_t slot, const executor::View& view) {
  if (!queue_.device().has_memory_banks) return;
  const absl::StatusOr<cl_mem> buffer = Memory::Of(view).AsBuffer(/*written=*/false);
  for (size_t step = 0; step < steps_.size() && buffer.ok(); ++step) {
    const auto found = std::ranges::find(first_slots_[step], slot);
    if (found == first_slots_[step].end()) continue;
    // The launch sets the argument again, and reports any error.
    clSetKernelArg(steps_[step].kernel.handle(), found - first_slots_[step].begin(), sizeof(cl_mem),
                   &*buffer);
    return;
  }
}

absl::Status Launcher::Launch(size_t step, const executor::Slots& slots,
                              std::span<const executor::KernelBuffer> buffers,
                              executor::Reporter& reporter) {
  const auto& [kernel, call, given, extras, samplers] = steps_[step];
  MemoryArguments arguments(queue_, slots, buffers);
  for (int position = 0; position < call.bindings_size(); ++position) {
    const v1::Binding& binding = call.bindings(position);
    const Parameter& parameter = kernel.parameter(position);
    cl_mem memory = nullptr;
    cl_sampler sampler = nullptr;
    size_t size = sizeof(cl_mem);
    const void* value = &memory;
    if (binding.has_bytes()) {
      size = binding.bytes().size();
      value = binding.bytes().data();
    } else if (binding.has_local_bytes()) {
      size = binding.local_bytes();
      value = nullptr;
    } else if (binding.has_sampler()) {
      sampler = samplers.at(position).get();
      value = &sampler;
    } else if (const std::optional<uint32_t> slot = slots[position]) {
      ENCKE_ASSIGN(memory, binding.has_image()
                               ? arguments.ImageFor(*slot, binding.image(), parameter.access)
                               : arguments.BufferFor(*slot));
    }
    const cl_int code = clSetKernelArg(kernel.handle(), position, size, value);
    if (code == CL_SUCCESS) continue;
    return Check(code, absl::StrCat("passing ", size, " bytes as ",
                                    DescribeArgument(position, parameter, binding)));
  }
  ENCKE_TRY(extras.Pass(kernel.handle(), call));
  executor::Geometry geometry = given;
  executor::LocalSizeTuner* const tuner = kernel.TunerFor(given);
  if (tuner != nullptr) geometry.local = tuner->Next(/*may_try=*/queue_.can_build_now());
  ENCKE_TRY(queue_.Enqueue({kernel.handle(), geometry, kernel.CompilesFor(geometry), timed_, tuner},
                           reporter));
  return arguments.AfterLaunch();
}

absl::Status Launcher::CheckForFault() const {
  for (const Step& step : steps_) ENCKE_TRY(step.extras.CheckForFault(queue_.device()));
  return absl::OkStatus();
}

}  // namespace encke::opencl
