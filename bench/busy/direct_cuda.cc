#include <array>

#include "base/clock.h"
#include "base/status.h"
#include "bench/busy/direct.h"
#include "executor/cuda/compiler.h"
#include "executor/cuda/devices.h"

namespace encke::bench {

// The CUDA context and its contents are never freed: they last until the process ends.
absl::StatusOr<DirectLauncher> DirectCuda(const std::string& device_name, const char* source) {
  ENCKE_ASSIGN(const cuda::Driver driver, cuda::Driver::Load());
  const auto check = [driver](int code) { return driver.Check(code, "a direct CUDA call"); };
  cuda::Device device;
  for (size_t index = 0; device.description.name() != device_name; ++index) {
    ENCKE_ASSIGN(device, cuda::FindDevice(driver, absl::StrCat(index)));
  }
  ENCKE_TRY(device.nvrtc.status());
  v1::Program program;
  program.set_entry("churn");
  v1::ProgramFile& file = *program.add_files();
  file.set_name("churn.cu");
  file.set_text(source);
  ENCKE_ASSIGN(const cuda::Binary binary,
               cuda::Compile(*device.nvrtc, device.architecture, program));

  CUctx_st* context = nullptr;
  CUmod_st* loaded = nullptr;
  CUfunc_st* function = nullptr;
  std::array<cuda::Address, 2> buffers{};
  ENCKE_TRY(check(driver.context_retain(&context, device.handle)));
  ENCKE_TRY(check(driver.context_set_current(context)));
  ENCKE_TRY(check(driver.module_load(&loaded, binary.cubin.data())));
  ENCKE_TRY(check(driver.module_get_function(&function, loaded, binary.function.c_str())));
  for (cuda::Address& buffer : buffers) {
    ENCKE_TRY(check(driver.memory_allocate(&buffer, kChurnElements * sizeof(uint32_t))));
  }
  return [=](int32_t rounds, int launches) mutable -> absl::StatusOr<double> {
    const absl::Time start = Now();
    for (int launch = 0; launch < launches; ++launch) {
      std::array<void*, 3> arguments = {&buffers[launch % 2], &buffers[1 - launch % 2], &rounds};
      ENCKE_TRY(check(driver.launch(function, kChurnElements / kChurnGroup, 1, 1, kChurnGroup, 1, 1,
                                    0, nullptr, arguments.data(), nullptr)));
    }
    ENCKE_TRY(check(driver.context_synchronize()));
    return SecondsSince(start);
  };
}

}  // namespace encke::bench
