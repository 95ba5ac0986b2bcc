// The CUDA executor program: its Backend, which opens a GPU and builds kernels for it.
#include "base/status.h"
#include "executor/cuda/compiler.h"
#include "executor/cuda/kernel.h"
#include "executor/failure.h"
#include "executor/serve.h"

namespace encke::cuda {
namespace {

class Backend final : public executor::Backend {
 public:
  Backend(const Driver& driver, Device device) : driver_(driver), device_(std::move(device)) {}

  absl::Status Open() {
    CUctx_st* context = nullptr;
    ENCKE_TRY(driver_.Check(driver_.context_retain(&context, device_.handle), "opening the GPU"));
    context_.reset(context, [this](CUctx_st*) { driver_.context_release(device_.handle); });
    ENCKE_TRY(driver_.Check(driver_.context_set_current(context), "opening the GPU"));
    return queue_.Open();
  }

  std::string Identity() const override {
    if (!device_.nvrtc.ok()) return "";
    // NVRTC's version leaves out the patch level, so the library's size stands in for it.
    const std::filesystem::path& library = device_.nvrtc->library;
    std::error_code ignored;
    return absl::StrCat(device_.runtime().SerializeAsString(), library.string(), " ",
                        std::filesystem::file_size(library, ignored));
  }

  executor::KernelOrError Compile(const v1::Program& program,
                                  const std::filesystem::path& /*scratch*/) override {
    if (!device_.nvrtc.ok()) {
      return executor::Failed(v1::Failure::BUILD, device_.nvrtc.status().message());
    }
    ENCKE_ASSIGN(Binary binary, cuda::Compile(*device_.nvrtc, device_.architecture, program));
    return MakeKernel(driver_, device_, program, std::move(binary));
  }

  executor::KernelOrError Load(const v1::Program& program, const std::string& exported) override {
    ENCKE_ASSIGN(Binary binary, Binary::Parse(exported));
    return MakeKernel(driver_, device_, program, std::move(binary));
  }

  executor::KernelOrError LoadPrebuilt(const v1::Program& program,
                                       absl::string_view module) override {
    ENCKE_ASSIGN(Binary binary, ReadPrebuilt(program, module));
    return MakeKernel(driver_, device_, program, std::move(binary));
  }

  uint64_t memory_bytes() const override { return device_.description.memory_bytes(); }

  absl::StatusOr<executor::MemoryPtr> Allocate(uint64_t size_bytes,
                                               executor::Writers /*writers*/) override {
    return memory_.Allocate(size_bytes);
  }

  Fd ExportDmaBuf(const executor::View& view) override {
    int dma_buf = -1;
    const int code =
        driver_.memory_export(&dma_buf, AddressOf(view), view.size_bytes, kDmaBufHandle, 0);
    return Fd(code == kSuccess ? dma_buf : -1);
  }

  void ReleaseSpareMemory() override { memory_.Release(); }
  uint64_t spare_bytes() const override { return memory_.spare_bytes(); }

  executor::Queue& queue() override { return queue_; }

 private:
  Driver driver_;
  Device device_;
  // The GPU's primary context, which must outlive the members below.
  std::shared_ptr<CUctx_st> context_;
  DeviceMemory memory_{driver_};
  Queue queue_{driver_};
};

absl::StatusOr<std::unique_ptr<executor::Backend>> OpenBackend(const std::string& device_key) {
  ENCKE_ASSIGN(const Driver driver, Driver::Load());
  ENCKE_ASSIGN(Device device, FindDevice(driver, device_key));
  auto backend = std::make_unique<Backend>(driver, std::move(device));
  ENCKE_TRY(backend->Open());
  return backend;
}

}  // namespace
}  // namespace encke::cuda

int main(int argc, char** argv) {
  encke::executor::Main({.discover = encke::cuda::Discover, .open = encke::cuda::OpenBackend},
                        {argv, argv + argc});
}
