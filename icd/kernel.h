// A cl_kernel, with the arguments that have been set.
#pragma once

#include "icd/memory.h"
#include "icd/program.h"

namespace encke::icd {

class Kernel final : public ObjectOf<cl_kernel, CL_INVALID_KERNEL> {
 public:
  struct Argument {
    // It has no value until it is set.
    v1::Binding binding;
    // For a binding with a buffer. OpenCL lets the program free that while it is an argument.
    std::weak_ptr<Memory> memory;
  };

  // `described` is one of the kernels of `built`.
  Kernel(ProgramPtr owner, std::shared_ptr<Executable> built, const v1::KernelInterface& described);
  ~Kernel() override { --program->kernel_count; }

  void SetArgument(size_t position, Argument argument);
  std::vector<Argument> arguments() const;

  const ProgramPtr program;
  const std::shared_ptr<Executable> executable;
  const v1::KernelInterface& interface;

 private:
  mutable std::mutex mutex_;
  std::vector<Argument> arguments_;
};
using KernelPtr = std::shared_ptr<Kernel>;

// What one group takes, with these arguments.
uint64_t LocalBytes(const Kernel& kernel, std::span<const Kernel::Argument> arguments);

}  // namespace encke::icd
