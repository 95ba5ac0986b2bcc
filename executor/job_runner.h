// Runs a job's call, on the same commands as a context's, and keeps its buffers on the device for
// later jobs.
#pragma once

#include <span>

#include "executor/resident_buffers.h"
#include "executor/staging.h"

namespace encke::executor {

class JobRunner {
 public:
  JobRunner(Backend& backend, Staging& staging)
      // A quarter of the memory is left for the runtime and for other programs.
      : backend_(backend), staging_(staging), residents_(backend.memory_bytes() / 4 * 3) {}

  // `kernels` are those that `execute` names.
  absl::Status Run(const internal::Execute& execute, std::span<Kernel* const> kernels,
                   std::span<const Fd> files, Reporter& reporter, internal::Done& done);

  ResidentBuffers& residents() { return residents_; }
  void FreeDevice();
  // Running out of device memory is a LAUNCH failure, and resident buffers may be the cause.
  // Returns whether any were freed, so that a retry may succeed.
  bool MakeRoom(const absl::Status& error);

 private:
  absl::Status RunOnce(const v1::Call& call, const Schedule& schedule,
                       std::span<HostBuffer> buffers, Reporter& reporter, internal::Done& done);

  Backend& backend_;
  Staging& staging_;
  ResidentBuffers residents_;
};

}  // namespace encke::executor
