#include "executor/cuda/kernel.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/status.h"
#include "executor/cuda/arguments.h"
#include "executor/cuda/cubin.h"
#include "executor/cuda/ported.h"
#include "executor/failure.h"
#include "executor/geometry.h"

namespace encke::cuda {
namespace {

using executor::LaunchRefused;
using executor::Sizes;

constexpr uint64_t kUsualBlockThreads = 256;

// CUDA has no partial blocks, so each side must divide the global size.
Sizes ChooseBlock(const Sizes& global, const v1::Runtime& runtime, uint64_t room) {
  Sizes block = {1, 1, 1};
  for (int axis = 0; axis < 3; ++axis) {
    block[axis] = std::min(room, runtime.max_group_dimensions(axis));
    while (global[axis] % block[axis] != 0) --block[axis];
    room /= block[axis];
  }
  return block;
}

// A call of printf takes about 300 bytes of the driver's buffer, which drops text silently once it
// is full. This size holds more than the worker keeps by default, and the worker says where it
// cuts.
void WidenPrintfBuffer(const Driver& driver) {
  // The size can be set only before the first kernel that prints. If that fails, the default holds.
  [[maybe_unused]] static const int once = driver.context_set_limit(kPrintfFifoBytes, 128 * kMiB);
}

// One step's launch configuration.
struct Prepared {
  executor::Geometry geometry;
  SharedLayout shared;
  LaunchInfo info;
};

class Kernel final : public executor::Kernel {
 public:
  Kernel(const Driver& driver, const Device& device, const v1::Program& program, Binary binary,
         bool has_variables)
      : driver_(driver),
        device_(device),
        binary_(std::move(binary)),
        has_variables_(has_variables),
        ported_(program.ported()),
        guarded_(program.guarded()),
        extras_(program.extras().begin(), program.extras().end()),
        reserved_shared_bytes_(program.reserved_shared_bytes()) {}

  absl::Status Open() {
    ENCKE_TRY(LoadModule());
    ENCKE_ASSIGN(max_block_threads_, Attribute(kFunctionMaxBlockThreads));
    ENCKE_ASSIGN(static_shared_bytes_, Attribute(kFunctionStaticSharedBytes));
    while (true) {
      size_t offset = 0;
      size_t size = 0;
      const int code =
          driver_.function_get_parameter(function_, parameter_bytes_.size(), &offset, &size);
      // The only way to count the parameters is to ask until the driver refuses.
      if (code == kInvalidValue) return absl::OkStatus();
      ENCKE_TRY(driver_.Check(code, "asking for the kernel's parameters"));
      parameter_bytes_.push_back(size);
    }
  }

  absl::StatusOr<std::string> Export() const override { return binary_.Serialize(); }
  bool has_variables() const override { return has_variables_; }

  // Before any part of a call runs, call this for all its steps, and then Prepare for all of them.
  absl::Status Reset(const v1::Call& call, Queue& queue) {
    ENCKE_TRY(CheckArguments(parameter_bytes_, extras_, call, ported_));
    symbols_of_ = nullptr;
    if (!HoldsEarlierState(call)) return absl::OkStatus();
    // Queued launches may still be using the module.
    ENCKE_TRY(queue.Wait());
    return LoadModule();
  }

  absl::StatusOr<Prepared> Prepare(const v1::Call& call) {
    ENCKE_ASSIGN(const executor::Geometry asked, executor::ReadGeometry(call.launch()));
    Prepared prepared{asked, SharedLayout::Of(call, reserved_shared_bytes_), LaunchInfoOf(asked)};
    ENCKE_TRY(ResolveGeometry(prepared.geometry));
    ENCKE_TRY(AllowSharedMemory(prepared.shared.dynamic_bytes));
    return prepared;
  }

  absl::Status SetSymbols(const v1::Call& call) {
    if (std::exchange(symbols_of_, &call) == &call) return absl::OkStatus();
    for (const v1::SymbolValue& symbol : call.symbols()) ENCKE_TRY(SetSymbol(symbol));
    return absl::OkStatus();
  }

  absl::Status Launch(const v1::Call& call, Prepared& prepared, const executor::Slots& slots,
                      std::span<const executor::KernelBuffer> buffers) {
    ENCKE_TRY(SetLaunchInfo(prepared.info));
    const auto find = [&](const v1::Extra& variable) { return FindVariable(variable); };
    ENCKE_ASSIGN(Arguments given,
                 Arguments::Of(call, extras_, prepared.shared, slots, buffers, find));
    std::vector<void*> arguments;
    arguments.reserve(given.values.size());
    for (std::string& value : given.values) arguments.push_back(value.data());
    for (const auto& [buffer, variable, size_bytes, written] : given.variables) {
      ENCKE_TRY(driver_.Check(driver_.queue_copy(variable, buffer, size_bytes, nullptr),
                              "setting a variable"));
    }
    const Sizes& global = prepared.geometry.global;
    const Sizes& block = *prepared.geometry.local;
    launched_ = true;
    ENCKE_TRY(driver_.Check(
        driver_.launch(function_, global[0] / block[0], global[1] / block[1], global[2] / block[2],
                       block[0], block[1], block[2], prepared.shared.dynamic_bytes, nullptr,
                       arguments.empty() ? nullptr : arguments.data(), nullptr),
        "launching the kernel"));
    for (const auto& [buffer, variable, size_bytes, written] : given.variables) {
      if (!written) continue;
      ENCKE_TRY(driver_.Check(driver_.queue_copy(buffer, variable, size_bytes, nullptr),
                              "keeping a variable"));
    }
    return absl::OkStatus();
  }

 private:
  // Loading the module again also gives every variable its initial value.
  absl::Status LoadModule() {
    module_.reset();
    CUmod_st* loaded = nullptr;
    ENCKE_TRY(
        driver_.Check(driver_.module_load(&loaded, binary_.cubin.data()), "loading the program"));
    ModuleHandle handle(loaded, driver_.module_unload);
    ENCKE_TRY(
        driver_.Check(driver_.module_get_function(&function_, loaded, binary_.function.c_str()),
                      "loading the kernel"));
    module_ = std::move(handle);
    launched_ = false;
    symbols_set_.clear();
    allowed_dynamic_bytes_ = 0;
    launch_info_ = {};
    launch_info_at_ = 0;
    if (!ported_) return absl::OkStatus();
    size_t size = 0;
    const int code = driver_.module_get_global(&launch_info_at_, &size, loaded, kLaunchSymbol);
    return code == kNotFound ? absl::OkStatus() : driver_.Check(code, "finding a symbol");
  }

  absl::Status SetLaunchInfo(const LaunchInfo& info) {
    if (launch_info_at_ == 0 || info == launch_info_) return absl::OkStatus();
    ENCKE_TRY(driver_.Check(driver_.copy_to_device(launch_info_at_, info.data(), sizeof info),
                            "telling a port its launch"));
    launch_info_ = info;
    return absl::OkStatus();
  }

  // A call's result must not depend on what this executor ran before it, or a replay would differ.
  bool HoldsEarlierState(const v1::Call& call) const {
    // A call with extras sets every variable itself.
    if (module_ == nullptr || (has_variables_ && launched_ && extras_.empty())) return true;
    return std::ranges::any_of(symbols_set_, [&](const std::string& name) {
      return std::ranges::count(call.symbols(), name, &v1::SymbolValue::name) == 0;
    });
  }

  absl::StatusOr<int> Attribute(int attribute) const {
    int value = 0;
    ENCKE_TRY(driver_.Check(driver_.function_get_attribute(&value, attribute, function_),
                            "asking for the kernel's limits"));
    return value;
  }

  absl::Status ResolveGeometry(executor::Geometry& geometry) const {
    const v1::Runtime& runtime = device_.runtime();
    if (!ported_ && geometry.offset != Sizes{}) {
      return LaunchRefused("a global offset is for OpenCL kernels");
    }
    const uint64_t threads = std::min(max_block_threads_, kUsualBlockThreads);
    if (!geometry.local && guarded_) RoundUpToBlocks(geometry, runtime, threads);
    if (!geometry.local) geometry.local = ChooseBlock(geometry.global, runtime, threads);
    return executor::CheckGroups(geometry.global, *geometry.local, runtime, max_block_threads_);
  }

  absl::Status AllowSharedMemory(uint64_t dynamic_bytes) {
    if (dynamic_bytes <= allowed_dynamic_bytes_) return absl::OkStatus();
    const uint64_t limit = device_.runtime().local_memory_bytes();
    if (dynamic_bytes > limit || static_shared_bytes_ + dynamic_bytes > limit) {
      return LaunchRefused("a block needs ", dynamic_bytes, " bytes of dynamic shared memory and ",
                           static_shared_bytes_, " of static; this device has ", limit);
    }
    if (static_shared_bytes_ + dynamic_bytes > device_.default_shared_bytes) {
      ENCKE_TRY(
          driver_.Check(driver_.function_set_attribute(function_, kFunctionMaxDynamicSharedBytes,
                                                       static_cast<int>(dynamic_bytes)),
                        "raising the kernel's limit on shared memory"));
    }
    allowed_dynamic_bytes_ = dynamic_bytes;
    return absl::OkStatus();
  }

  absl::StatusOr<Address> FindVariable(const v1::Extra& variable) const {
    const auto lowered = binary_.symbols.find(variable.name());
    if (lowered == binary_.symbols.end()) return 0;
    Address address = 0;
    size_t size = 0;
    ENCKE_TRY(driver_.Check(
        driver_.module_get_global(&address, &size, module_.get(), lowered->second.c_str()),
        "finding a variable"));
    if (size == variable.size_bytes()) return address;
    return LaunchRefused("the variable ", variable.name(), " has ", size, " bytes here, and ",
                         variable.size_bytes(), " in the program");
  }

  // A value that is shorter than its variable is followed by zeros.
  absl::Status SetSymbol(const v1::SymbolValue& symbol) {
    // If the reader could not parse the program, no symbols are listed. A name outside any
    // namespace still works, since it is not mangled.
    const auto lowered = binary_.symbols.find(symbol.name());
    const std::string& name = lowered == binary_.symbols.end() ? symbol.name() : lowered->second;
    Address address = 0;
    size_t size = 0;
    const int code = driver_.module_get_global(&address, &size, module_.get(), name.c_str());
    if (code == kNotFound) return LaunchRefused("the program has no symbol '", symbol.name(), "'");
    ENCKE_TRY(driver_.Check(code, "finding a symbol"));
    if (symbol.data().size() > size) {
      return LaunchRefused("the symbol '", symbol.name(), "' holds ", size,
                           " bytes, but was given ", symbol.data().size());
    }
    symbols_set_.insert(symbol.name());
    std::string value = symbol.data();
    value.resize(size);
    return driver_.Check(driver_.copy_to_device(address, value.data(), size), "setting a symbol");
  }

  const Driver& driver_;
  const Device& device_;
  Binary binary_;
  bool has_variables_;
  // As in v1::Program.
  bool ported_;
  bool guarded_;
  std::vector<v1::Extra> extras_;
  uint64_t reserved_shared_bytes_;
  std::vector<size_t> parameter_bytes_;
  uint64_t max_block_threads_ = 0;
  uint64_t static_shared_bytes_ = 0;

  // The state of the currently loaded module.
  ModuleHandle module_{nullptr, driver_.module_unload};
  CUfunc_st* function_ = nullptr;
  bool launched_ = false;
  std::set<std::string> symbols_set_;
  uint64_t allowed_dynamic_bytes_ = 0;
  // The address of a port's kLaunchSymbol, or 0 if it has none, and its current contents.
  Address launch_info_at_ = 0;
  LaunchInfo launch_info_{};
  // The step of this call that last set the symbols.
  const v1::Call* symbols_of_ = nullptr;
};

class Launcher final : public executor::Launcher {
 public:
  Launcher(Queue& queue, bool timed) : queue_(queue), timed_(timed) {}

  absl::Status Prepare(const executor::Schedule& schedule) {
    for (const auto& step : schedule.steps()) {
      steps_.push_back({static_cast<Kernel&>(*step.kernel), *step.call});
      ENCKE_TRY(steps_.back().kernel.Reset(*step.call, queue_));
    }
    for (Step& step : steps_) {
      ENCKE_ASSIGN(step.prepared, step.kernel.Prepare(step.call));
    }
    return steps_.empty() ? absl::OkStatus() : steps_[0].kernel.SetSymbols(steps_[0].call);
  }

  absl::Status Launch(size_t step, const executor::Slots& slots,
                      std::span<const executor::KernelBuffer> buffers,
                      executor::Reporter& reporter) override {
    Step& next = steps_[step];
    reporter.Started();
    ENCKE_TRY(next.kernel.SetSymbols(next.call));
    return queue_.Enqueue(slots, buffers, timed_, [&] {
      return next.kernel.Launch(next.call, next.prepared, slots, buffers);
    });
  }

 private:
  struct Step {
    Kernel& kernel;
    const v1::Call& call;
    Prepared prepared;
  };

  Queue& queue_;
  const bool timed_;
  std::vector<Step> steps_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<executor::Launcher>> MakeLauncher(Queue& queue,
                                                                 const executor::Schedule& schedule,
                                                                 bool timed) {
  auto launcher = std::make_unique<Launcher>(queue, timed);
  ENCKE_TRY(launcher->Prepare(schedule));
  return launcher;
}

executor::KernelOrError MakeKernel(const Driver& driver, const Device& device,
                                   const v1::Program& program, Binary binary) {
  ENCKE_ASSIGN(const CubinContents contents, ReadModule(binary.cubin));
  if (absl::StrContains(binary.cubin, "vprintf")) WidenPrintfBuffer(driver);
  // NVRTC puts constants among the variables, where only the source tells them apart.
  const bool has_variables = contents.has_variables && !program.stateless();
  auto kernel = std::make_unique<Kernel>(driver, device, program, std::move(binary), has_variables);
  ENCKE_TRY(kernel->Open());
  return kernel;
}

}  // namespace encke::cuda
