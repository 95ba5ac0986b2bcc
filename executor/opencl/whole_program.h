// The kernels of a built program, as its runtime lists and describes them.
#pragma once

#include <map>
#include <string>

#include "executor/backend.h"
#include "executor/opencl/devices.h"

namespace encke::opencl {

// From each kernel's name in the source to the name that the runtime knows it by.
std::map<std::string, std::string> KernelNamesOf(cl_program built);

// What a build for a target other than KERNEL gives.
class WholeProgram final : public executor::Kernel {
 public:
  static executor::KernelOrError Create(const Device& device, v1::Target target, cl_program built,
                                        const std::string& log);

  absl::StatusOr<std::string> Export() const override { return ""; }
  const v1::ProgramInterface* description() const override { return &description_; }

 private:
  v1::ProgramInterface description_;
};

}  // namespace encke::opencl
