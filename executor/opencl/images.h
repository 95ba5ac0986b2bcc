// Images and samplers. A job's data is always in buffers, so an image lasts for one launch: it is
// filled from its buffer before, and copied back after.
#pragma once

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "executor/opencl/devices.h"

namespace encke::opencl {

class Image {
 public:
  // `access` is CL_MEM_READ_ONLY or the like.
  static absl::StatusOr<Image> Make(const Device& device, const v1::Image& layout,
                                    cl_mem_flags access, uint64_t buffer_bytes);

  cl_mem handle() const { return memory_.get(); }
  absl::Status FillFrom(cl_command_queue queue, cl_mem buffer) const;
  // Does nothing if the kernel can only read the image.
  absl::Status CopyTo(cl_command_queue queue, cl_mem buffer) const;

 private:
  MemoryHandle memory_;
  std::array<size_t, 3> region_ = {1, 1, 1};
  bool written_ = false;
};

absl::StatusOr<SamplerHandle> MakeSampler(const Device& device, const v1::Sampler& sampler);

}  // namespace encke::opencl
