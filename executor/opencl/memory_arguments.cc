#include "executor/opencl/memory_arguments.h"

#include <algorithm>

#include "base/status.h"
#include "executor/failure.h"

namespace encke::opencl {

absl::StatusOr<cl_mem> MemoryArguments::BufferFor(uint32_t slot) {
  const auto& [view, written] = buffers_[slot];
  if (!view.memory) return nullptr;
  Memory& memory = Memory::Of(view);
  ENCKE_ASSIGN(cl_mem whole, memory.AsBuffer(written));
  if (view.size_bytes == memory.size_bytes()) return whole;
  if (memory.in_place() != nullptr || view.offset % device_.buffer_alignment_bytes == 0) {
    return PartOf(whole, slot);
  }
  return CopyOf(slot);
}

absl::StatusOr<cl_mem> MemoryArguments::PartOf(cl_mem whole, uint32_t slot) {
  MemoryHandle& part = parts_[slot];
  if (part) return part.get();
  const executor::View& view = buffers_[slot].view;
  char* const in_place = Memory::Of(view).in_place();
  const cl_buffer_region region = {view.offset, view.size_bytes};
  cl_int code = CL_SUCCESS;
  // Unlike a sub-buffer, a second buffer on the same bytes may start anywhere.
  part.reset(in_place != nullptr
                 ? clCreateBuffer(device_.context.get(), CL_MEM_USE_HOST_PTR, view.size_bytes,
                                  in_place + view.offset, &code)
                 : clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code));
  ENCKE_TRY(Check(code, "making a view of a buffer"));
  return part.get();
}

absl::StatusOr<cl_mem> MemoryArguments::CopyOf(uint32_t slot) {
  const auto& [view, written] = buffers_[slot];
  for (const executor::KernelBuffer& other : buffers_) {
    const executor::View& part = other.view;
    if (&part == &view || part.memory != view.memory || !(written || other.written)) continue;
    if (part.offset >= view.offset + view.size_bytes) continue;
    if (view.offset >= part.offset + part.size_bytes) continue;
    return executor::LaunchRefused(
        "two views overlap and one is written, so on this device both must start at a multiple of ",
        device_.buffer_alignment_bytes, " bytes");
  }
  executor::View& copy = copies_[slot];
  if (!copy.memory) {
    copy.size_bytes = view.size_bytes;
    ENCKE_ASSIGN(copy.memory,
                 Memory::Create(device_, view.size_bytes, executor::Writers::kAnyCommand));
    ENCKE_TRY(queue_.Copy(view, copy));
  }
  return Memory::Of(copy).AsBuffer(written);
}

absl::StatusOr<cl_mem> MemoryArguments::ImageFor(uint32_t slot, const v1::Image& layout,
                                                 std::optional<cl_mem_flags> access) {
  const executor::View& view = buffers_[slot].view;
  const bool written = access ? *access != CL_MEM_READ_ONLY : buffers_[slot].written;
  const auto same_memory = [&](std::optional<uint32_t> other) {
    return other && buffers_[*other].view.memory == view.memory;
  };
  Memory& memory = Memory::Of(view);
  if (std::ranges::count_if(slots_, same_memory) == 1) return memory.AsImage(layout, view, written);
  // A kernel may not read and write one image, so each such argument gets a copy of its own.
  ENCKE_ASSIGN(Image image, Image::Make(device_, layout, access.value_or(CL_MEM_READ_WRITE)));
  ENCKE_ASSIGN(cl_mem buffer, memory.AsBuffer(written));
  ENCKE_TRY(image.FillFrom(device_.queue.get(), buffer, view.offset));
  images_.push_back({std::move(image), slot, written});
  return images_.back().image.handle();
}

absl::Status MemoryArguments::AfterLaunch() {
  for (const std::optional<uint32_t> slot : slots_) {
    if (slot && buffers_[*slot].view.memory) queue_.MarkBusy(Memory::Of(buffers_[*slot].view));
  }
  for (const auto& [slot, copy] : copies_) {
    if (buffers_[slot].written) ENCKE_TRY(queue_.Copy(copy, buffers_[slot].view));
  }
  for (const auto& [image, slot, written] : images_) {
    if (!written) continue;
    const executor::View& view = buffers_[slot].view;
    ENCKE_ASSIGN(cl_mem buffer, Memory::Of(view).AsBuffer(/*written=*/true));
    ENCKE_TRY(image.CopyTo(device_.queue.get(), buffer, view.offset));
  }
  return absl::OkStatus();
}

}  // namespace encke::opencl
