// The OpenCL executor program: its Backend, which builds kernels for one device.
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "executor/failure.h"
#include "executor/opencl/compiler.h"
#include "executor/opencl/devices.h"
#include "executor/opencl/kernel.h"
#include "executor/opencl/queue.h"
#include "executor/opencl/whole_program.h"
#include "executor/serve.h"
#include "proto/runtimes.h"

namespace encke::opencl {
namespace {

using executor::KernelOrError;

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
    return Select(program, compiler_.Compile(program, scratch));
  }

  KernelOrError Load(const v1::Program& program, const std::string& exported) override {
    return Select(program, compiler_.Load(program, exported));
  }

  KernelOrError LoadPrebuilt(const v1::Program& program, absl::string_view binary) override {
    return Select(program, compiler_.LoadPrebuilt(program, binary));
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
  KernelOrError Select(const v1::Program& program, absl::StatusOr<ProgramHandle> built) const {
    ENCKE_ASSIGN(ProgramHandle handle, std::move(built));
    if (program.target() != v1::KERNEL) {
      return WholeProgram::Create(device_, program.target(), handle.get(),
                                  compiler_.BuildLog(program, handle.get()));
    }
    const std::map<std::string, std::string> names = KernelNamesOf(handle.get());
    std::vector<std::string> listed;
    for (const auto& [written, known] : names) {
      if (program.entry() == written || program.entry() == known ||
          (program.entry().empty() && names.size() == 1)) {
        return Kernel::Create(device_, program, std::move(handle), known);
      }
      listed.push_back(written);
    }
    return executor::NoSuchKernel(program.entry(), listed);
  }

  Device device_;
  Queue queue_{device_};
  Compiler compiler_{device_};
};

absl::StatusOr<std::unique_ptr<executor::Backend>> OpenBackend(const std::string& device_key) {
  ENCKE_ASSIGN(Device device, OpenDevice(device_key));
  return std::make_unique<Backend>(std::move(device));
}

}  // namespace
}  // namespace encke::opencl

int main(int argc, char** argv) {
  encke::executor::Main({.discover = encke::opencl::Discover, .open = encke::opencl::OpenBackend},
                        {argv, argv + argc});
}
