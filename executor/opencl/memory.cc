#include "executor/opencl/memory.h"

#include "base/status.h"
#include "base/units.h"

namespace encke::opencl {

absl::StatusOr<std::shared_ptr<Memory>> Memory::Create(const Device& device, uint64_t size_bytes,
                                                       executor::Writers writers, char* host) {
  using executor::Writers;
  cl_mem_flags flags = writers == Writers::kNobody ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
  if (host != nullptr) flags |= CL_MEM_USE_HOST_PTR;
  if (host != nullptr && writers != Writers::kAnyCommand) flags |= CL_MEM_HOST_READ_ONLY;
  cl_int code = CL_SUCCESS;
  MemoryHandle buffer(clCreateBuffer(device.context.get(), flags, size_bytes, host, &code));
  if (code != CL_SUCCESS) return Check(code, absl::StrCat("allocating ", FormatBytes(size_bytes)));
  return std::make_shared<Memory>(device, std::move(buffer), size_bytes,
                                  device.writes_in_place ? host : nullptr);
}

absl::StatusOr<cl_mem> Memory::AsBuffer(bool written) {
  if (image_ && newer_ == Newer::kImage) {
    ENCKE_TRY(image_->CopyTo(device_.queue.get(), buffer_.get(), image_offset_));
    newer_ = Newer::kNeither;
  }
  if (written) newer_ = Newer::kBuffer;
  return buffer_.get();
}

absl::StatusOr<cl_mem> Memory::AsImage(const v1::Image& layout, const executor::View& view,
                                       bool written) {
  std::string wanted = layout.SerializeAsString();
  if (!image_ || wanted != image_layout_ || view.offset != image_offset_) {
    ENCKE_TRY(AsBuffer(/*written=*/true).status());
    image_.reset();
    ENCKE_ASSIGN(image_, Image::Make(device_, layout, CL_MEM_READ_WRITE));
    image_layout_ = std::move(wanted);
    image_offset_ = view.offset;
  }
  if (newer_ == Newer::kBuffer) {
    ENCKE_TRY(image_->FillFrom(device_.queue.get(), buffer_.get(), image_offset_));
    newer_ = Newer::kNeither;
  }
  if (written) newer_ = Newer::kImage;
  return image_->handle();
}

}  // namespace encke::opencl
