// Builds OpenCL programs for one device, from sources or from binaries.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "executor/opencl/devices.h"

namespace encke::opencl {

// A program is built once for all of its kernels, as long as one of them is in use.
class Compiler {
 public:
  explicit Compiler(const Device& device) : device_(device) {}

  // These three are as in executor::Backend.
  absl::StatusOr<ProgramHandle> Compile(const v1::Program& program,
                                        const std::filesystem::path& scratch);
  absl::StatusOr<ProgramHandle> Load(const v1::Program& program, const std::string& exported);
  absl::StatusOr<ProgramHandle> LoadPrebuilt(const v1::Program& program, absl::string_view binary);

  std::string BuildLog(const v1::Program& program, cl_program handle) const;

 private:
  enum class Stage { kExecutable, kObject };

  // Null unless the program with this key is still in use.
  ProgramHandle Find(const std::string& key);
  absl::StatusOr<ProgramHandle> Keep(const std::string& key, absl::StatusOr<ProgramHandle> built);

  absl::StatusOr<ProgramHandle> CompileWithHeaders(const v1::Program& program, Stage stage,
                                                   const std::filesystem::path& scratch) const;
  absl::StatusOr<ProgramHandle> CompileMain(const v1::Program& program, Stage stage,
                                            const std::string& options) const;
  absl::StatusOr<ProgramHandle> CompileAndLink(const v1::Program& program,
                                               const std::filesystem::path& scratch) const;
  absl::StatusOr<ProgramHandle> FromBinary(absl::string_view binary) const;
  absl::StatusOr<ProgramHandle> Build(const v1::Program& program, ProgramHandle handle, Stage stage,
                                      const std::string& own_options) const;
  absl::Status BinaryRefused(cl_int code, const std::string& log) const;
  absl::Status BuildFailure(const v1::Program& program, cl_program handle, cl_int code) const;

  const Device& device_;
  // By the digest of the source or of the binary. Loading a binary again would reconfigure an FPGA.
  std::map<std::string, ProgramHandle::weak_type> built_;
};

}  // namespace encke::opencl
