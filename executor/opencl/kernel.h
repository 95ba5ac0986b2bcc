// An OpenCL kernel, and the checks of a launch against it.
#pragma once

#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "executor/backend.h"
#include "executor/geometry.h"
#include "executor/local_size_tuner.h"
#include "executor/opencl/parameters.h"

namespace encke::opencl {

class Kernel final : public executor::Kernel {
 public:
  // `built` is the build of `program`, and must have a kernel called `name`.
  static executor::KernelOrError Create(const Device& device, const v1::Program& program,
                                        ProgramHandle built, const std::string& name);
  Kernel(const Device& device, const v1::Program& program, ProgramHandle built, KernelHandle kernel,
         std::vector<Parameter> parameters);

  absl::StatusOr<std::string> Export() const override;

  // This kernel, or for large buffers or launches a second build of it. See schema::kNarrowIndexes.
  absl::StatusOr<Kernel*> For(const v1::Launch& launch,
                              std::span<const executor::KernelBuffer> buffers);
  // Checks a step's arguments and sizes, before any part of its call has run.
  absl::StatusOr<executor::Geometry> Check(const executor::Schedule::Step& step,
                                           std::span<const executor::KernelBuffer> buffers) const;
  // Records the launch's shape, and returns whether the runtime will have to compile for it.
  bool CompilesFor(const executor::Geometry& geometry);
  // Null unless the local size is free to choose, and there is a choice.
  executor::LocalSizeTuner* TunerFor(const executor::Geometry& geometry);

  cl_kernel handle() const { return kernel_.get(); }
  const Parameter& parameter(int position) const { return parameters_[position]; }
  // The extras that come after the call's bindings.
  std::span<const v1::Extra> UnboundExtras(const v1::Call& call) const;

 private:
  // What PoCL compiles for: the local size, which it derives from the global size if none is
  // given, whether the grid is wide, and whether it has an offset.
  using Shape = std::tuple<bool, executor::Sizes, bool, bool>;

  template <typename T>
  std::optional<T> WorkGroupInfo(cl_kernel_work_group_info name) const {
    return Query<T>(clGetKernelWorkGroupInfo, kernel_.get(), device_.id, name);
  }
  absl::StatusOr<executor::Geometry> ResolveGeometry(const v1::Launch& launch) const;
  absl::StatusOr<executor::Geometry> WithOneItemPerBlock(executor::Geometry geometry) const;
  absl::Status CheckLocalMemory(const v1::Call& call) const;

  const Device& device_;
  const bool ported_;
  const bool loops_over_threads_;
  const bool ignores_groups_;
  const std::vector<v1::Extra> extras_;
  ProgramHandle program_;
  KernelHandle kernel_;
  std::vector<Parameter> parameters_;
  uint64_t max_group_size_;
  uint64_t static_local_bytes_;
  std::optional<executor::Sizes> required_local_;
  std::set<Shape> shapes_;
  // By the global size.
  std::map<executor::Sizes, std::optional<executor::LocalSizeTuner>> tuners_;
  // Set for a port that has narrow indexes.
  std::optional<v1::Program> wide_program_;
  std::unique_ptr<executor::Kernel> wide_;
};

}  // namespace encke::opencl
