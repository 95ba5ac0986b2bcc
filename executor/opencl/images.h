// Images, which are filled from buffers and copied back to them, and samplers.
#pragma once

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "executor/opencl/devices.h"

namespace encke::opencl {

class Image {
 public:
  // Fails unless the layout is possible, and takes exactly that many bytes.
  static absl::Status CheckLayout(const v1::Image& layout, uint64_t buffer_bytes);
  // The layout has been checked. `access` is CL_MEM_READ_ONLY or the like.
  static absl::StatusOr<Image> Make(const Device& device, const v1::Image& layout,
                                    cl_mem_flags access);

  cl_mem handle() const { return memory_.get(); }
  absl::Status FillFrom(cl_command_queue queue, cl_mem buffer, uint64_t offset) const;
  absl::Status CopyTo(cl_command_queue queue, cl_mem buffer, uint64_t offset) const;

 private:
  // The buffer of an image1d_buffer_t.
  MemoryHandle backing_;
  size_t backing_bytes_ = 0;
  MemoryHandle memory_;
  std::array<size_t, 3> region_ = {1, 1, 1};
};

absl::StatusOr<SamplerHandle> MakeSampler(const Device& device, const v1::Sampler& sampler);

}  // namespace encke::opencl
