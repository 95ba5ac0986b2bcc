// The OpenCL executor program: its Backend, which builds kernels for one device.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/status.h"
#include "executor/failure.h"
#include "executor/opencl/devices.h"
#include "executor/opencl/kernel.h"
#include "executor/opencl/line_directives.h"
#include "executor/opencl/queue.h"
#include "executor/serve.h"
#include "proto/runtimes.h"

namespace encke::opencl {
namespace {

using executor::KernelOrError;

std::string UserOptions(const v1::Program& program) {
  return absl::StrJoin(program.build_options(), " ");
}

// PoCL appends its optimiser's remarks on earlier kernels to a failed link's log, all on one line.
std::string WithoutOptimiserRemarks(const std::string& log) {
  const auto is_no_remark = [](absl::string_view line) {
    return !absl::StrContains(line, "<unknown>:0:0: ");
  };
  return absl::StrJoin(absl::StrSplit(log, '\n', is_no_remark), "\n");
}

class Backend final : public executor::Backend {
 public:
  explicit Backend(Device device) : device_(std::move(device)) {}

  std::string Identity() const override {
    return absl::StrJoin(
        {device_.description.name(), device_.runtime().SerializeAsString(),
         QueryText(clGetDeviceInfo, device_.id, CL_DEVICE_VERSION), schema::CompilerVariables()},
        "\n");
  }

  KernelOrError Compile(const v1::Program& program, const std::filesystem::path& scratch) override {
    if (program.files_size() == 1) return CompileMain(program, "");
    ENCKE_TRY(MakePrivateFolder(scratch));
    ENCKE_ASSIGN(const TemporaryFolder folder, TemporaryFolder::Create(scratch));
    for (const v1::ProgramFile& file : program.files()) {
      if (absl::StrContains(file.name(), '/')) return Invalid("a header's name has a folder in it");
      ENCKE_TRY(WriteFile(folder.path() / file.name(), file.text()));
    }
    // Runtimes disagree on how to quote a path in their options, so the headers are found in ".".
    const Fd previous(open(".", O_PATH | O_CLOEXEC));
    if (chdir(folder.path().c_str()) != 0) return SystemError("cannot enter ", scratch.string());
    const absl::Cleanup restore = [&] { std::ignore = fchdir(previous.get()); };
    // Some drivers keep a cache of their own that sees the options but not the headers.
    return CompileMain(program, "-I . -D ENCKE_PROGRAM_" + Digest(program.SerializeAsString()));
  }

  KernelOrError Load(const v1::Program& program, const std::string& exported) override {
    ENCKE_ASSIGN(ProgramHandle handle, FromBinary(exported));
    return Build(program, std::move(handle), "");
  }

  KernelOrError LoadPrebuilt(const v1::Program& program, absl::string_view binary) override {
    const std::string& checksum = program.binary().content().checksum();
    ProgramHandle handle = checksum == prebuilt_checksum_ ? prebuilt_.lock() : nullptr;
    if (handle == nullptr) {
      ENCKE_ASSIGN(handle, FromBinary(binary));
      const cl_int code = clBuildProgram(handle.get(), 1, &device_.id, "", nullptr, nullptr);
      if (code != CL_SUCCESS) return BinaryRefused(code, BuildLog(handle.get()));
      prebuilt_ = handle;
      prebuilt_checksum_ = checksum;
    }
    return SelectKernel(program, std::move(handle));
  }

  bool holds_one_binary() const override { return device_.description.kind() == v1::Device::FPGA; }

  uint64_t memory_bytes() const override { return device_.description.memory_bytes(); }

  absl::StatusOr<executor::MemoryPtr> Allocate(uint64_t size_bytes,
                                               executor::Writers writers) override {
    return Memory::Create(device_, size_bytes, writers);
  }

  bool shares_host_memory() const override { return device_.shares_host_memory; }

  absl::StatusOr<executor::MemoryPtr> Wrap(std::span<char> bytes,
                                           executor::Writers writers) override {
    return Memory::Create(device_, bytes.size(), writers, bytes.data());
  }

  executor::Queue& queue() override { return queue_; }

 private:
  KernelOrError CompileMain(const v1::Program& program, const std::string& options) {
    v1::Program whole = program;
    whole.clear_entry();
    const std::string digest = Digest(whole.SerializeAsString());
    if (ProgramHandle built = digest == compiled_digest_ ? compiled_.lock() : nullptr) {
      return SelectKernel(program, std::move(built));
    }
    const char* text = program.files(0).text().c_str();
    const size_t size = program.files(0).text().size();
    cl_int code = CL_SUCCESS;
    cl_program created = clCreateProgramWithSource(device_.context.get(), 1, &text, &size, &code);
    ENCKE_TRY(Check(code, "creating the program"));
    const ProgramHandle handle(created, clReleaseProgram);
    ENCKE_ASSIGN(std::unique_ptr<executor::Kernel> kernel, Build(program, handle, options));
    compiled_ = handle;
    compiled_digest_ = digest;
    return kernel;
  }

  absl::StatusOr<ProgramHandle> FromBinary(absl::string_view binary) const {
    const size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    cl_int code = CL_SUCCESS;
    cl_program created = clCreateProgramWithBinary(device_.context.get(), 1, &device_.id, &size,
                                                   &bytes, nullptr, &code);
    if (code == CL_INVALID_BINARY) return BinaryRefused(code, "");
    ENCKE_TRY(Check(code, "loading the program"));
    return ProgramHandle(created, clReleaseProgram);
  }

  absl::Status BinaryRefused(cl_int code, const std::string& log) const {
    return executor::Failed(v1::Failure::BUILD,
                            absl::StrCat("the device refused the binary with ", ErrorName(code),
                                         "; build it for ", device_.description.name()),
                            log);
  }

  std::string BuildLog(cl_program handle) const {
    return QueryText(clGetProgramBuildInfo, handle, device_.id, CL_PROGRAM_BUILD_LOG);
  }

  KernelOrError Build(const v1::Program& program, ProgramHandle handle,
                      const std::string& own_options) {
    const bool as_cuda = program.ported() && device_.rounds_correctly;
    const std::string options = absl::StrCat(
        "-cl-kernel-arg-info ", as_cuda ? "-cl-fp32-correctly-rounded-divide-sqrt " : "",
        own_options, " ", UserOptions(program));
    const cl_int code =
        clBuildProgram(handle.get(), 1, &device_.id, options.c_str(), nullptr, nullptr);
    if (code != CL_SUCCESS) return BuildFailure(program, handle.get(), code);
    return SelectKernel(program, std::move(handle));
  }

  KernelOrError SelectKernel(const v1::Program& program, ProgramHandle handle) const {
    const std::vector<std::string> built = absl::StrSplit(
        QueryText(clGetProgramInfo, handle.get(), CL_PROGRAM_KERNEL_NAMES), ';', absl::SkipEmpty());
    const std::string& entry =
        program.entry().empty() && built.size() == 1 ? built[0] : program.entry();
    // PoCL renames each built-in function with a macro, and so a kernel that has such a name too.
    constexpr absl::string_view kPoclPrefix = "_cl_";
    for (const std::string& name : {entry, absl::StrCat(kPoclPrefix, entry)}) {
      if (std::ranges::count(built, name) > 0)
        return Kernel::Create(device_, program, std::move(handle), name);
    }
    std::vector<std::string> written = built;
    for (std::string& name : written) name = std::string(absl::StripPrefix(name, kPoclPrefix));
    return executor::NoSuchKernel(entry, written);
  }

  absl::Status BuildFailure(const v1::Program& program, cl_program handle, cl_int code) const {
    std::string log = BuildLog(handle);
    if (device_.runtime().platform() == "Oclgrind") log = ApplyLineDirectives(log, program);
    log = WithoutOptimiserRemarks(log);
    if (code == CL_INVALID_BUILD_OPTIONS || code == CL_INVALID_COMPILER_OPTIONS) {
      return executor::Failed(v1::Failure::BUILD,
                              absl::StrCat("the compiler refused the options '",
                                           UserOptions(program), "' with ", ErrorName(code)),
                              log);
    }
    // Some runtimes report an unresolved function with a code that the standard does not list.
    if (code == CL_BUILD_PROGRAM_FAILURE || !log.empty()) {
      return executor::Failed(v1::Failure::BUILD,
                              absl::StrCat("the kernel did not compile (", ErrorName(code), ")"),
                              log);
    }
    return Check(code, "building the program");
  }

  Device device_;
  Queue queue_{device_};
  // The latest prebuilt binary, while any kernel uses it. Reloading it would reconfigure an FPGA.
  ProgramHandle::weak_type prebuilt_;
  std::string prebuilt_checksum_;
  // The latest compiled source, so that its other kernels need not compile it again.
  ProgramHandle::weak_type compiled_;
  std::string compiled_digest_;
};

absl::StatusOr<std::unique_ptr<executor::Backend>> OpenBackend(size_t device_index) {
  ENCKE_ASSIGN(Device device, OpenDevice(device_index));
  return std::make_unique<Backend>(std::move(device));
}

}  // namespace
}  // namespace encke::opencl

int main(int argc, char** argv) {
  encke::executor::Main({.discover = encke::opencl::Discover, .open = encke::opencl::OpenBackend},
                        {argv, argv + argc});
}
