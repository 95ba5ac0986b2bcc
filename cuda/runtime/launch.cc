// Launches, and the calls that describe a kernel.
#include <cstring>

#include "absl/strings/str_cat.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/state.h"
#include "proto/runtimes.h"

namespace encke::cudart {
namespace {

// What is between <<< and >>>.
struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};

// A launch's arguments may themselves launch, so these nest.
thread_local std::vector<Configuration> configurations;
// The next launch was written with <<<...>>>, and so its result goes to nobody.
thread_local bool result_is_dropped = false;

template <typename T>
T ValueAt(const void* place, uint64_t offset = 0) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(place) + offset, sizeof value);
  return value;
}

// Turns the program's arguments into a call. Its bindings are the parameters, then the extras.
class CallBuilder {
 public:
  CallBuilder(Modules::Function& function, const client::Kernel& kernel, void** arguments)
      : module_(*function.module), arguments_(arguments) {
    for (const v1::Parameter& parameter : kernel.prepared().signature().parameters()) {
      const void* argument = arguments[call_.bindings_size()];
      if (parameter.kind() == v1::Parameter::BUFFER) {
        AddPointer(ValueAt<const void*>(argument), parameter.written());
      } else {
        const bool is_object = parameter.kind() == v1::Parameter::OPAQUE;
        AddValue(argument, is_object ? sizeof(cudaTextureObject_t) : parameter.element_bytes());
      }
    }
    for (const v1::Extra& extra : function.compiled->extras()) AddExtra(extra);
  }

  void Launch(const client::Kernel& kernel, const Configuration& configuration) && {
    const auto& [grid, block, shared_bytes, stream] = configuration;
    const int dimensions = grid.z > 1 || block.z > 1 ? 3 : grid.y > 1 || block.y > 1 ? 2 : 1;
    v1::Launch& launch = *call_.mutable_launch();
    for (const auto axis : std::span(kAxes).first(dimensions)) {
      launch.add_global(uint64_t{grid.*axis} * block.*axis);
      launch.add_local(block.*axis);
    }
    launch.set_shared_bytes(shared_bytes);
    CommandStream& commands = state_.commands;
    state_.timeline.AddLaunch(
        commands.Queued(commands.context().Launch(kernel, std::move(call_), arrays_)));
    for (const void* pointer : written_) state_.host.NoteWritten(pointer);
  }

 private:
  static constexpr std::array kAxes = {&dim3::x, &dim3::y, &dim3::z};

  void AddValue(const void* value, size_t size_bytes) {
    call_.add_bindings()->set_bytes(value, size_bytes);
    offsets_.push_back(0);
  }

  // A pointer that leads nowhere keeps its value, so a kernel faults only if it follows it.
  void AddPointer(const void* pointer, bool written) {
    v1::Binding& binding = *call_.add_bindings();
    std::optional<Pointee> pointee = state_.ForLaunch(pointer);
    offsets_.push_back(pointee ? pointee->offset : reinterpret_cast<int64_t>(pointer));
    if (!pointee) return binding.set_null(true);
    binding.mutable_buffer();
    binding.set_written(written);
    arrays_.push_back(std::move(pointee->array));
    if (written) written_.push_back(pointer);
  }

  void AddExtra(const v1::Extra& extra) {
    if (extra.kind() == v1::Extra::OFFSET) {
      const int64_t offset = offsets_.at(extra.parameter());
      AddValue(&offset, sizeof offset);
    } else if (extra.kind() == v1::Extra::POINTER) {
      AddPointer(ValueAt<const void*>(arguments_[extra.parameter()], extra.offset_bytes()),
                 extra.written());
    } else if (extra.kind() == v1::Extra::VARIABLE) {
      AddPointer(state_.modules.AddressOf(module_.variables.at(extra.variable())), extra.written());
    } else if (extra.kind() == v1::Extra::TEXELS) {
      const auto found = state_.textures.find(
          ValueAt<uint64_t>(arguments_[extra.parameter()], extra.offset_bytes()));
      texture_ = found != state_.textures.end() ? found->second : Texture{};
      AddPointer(texture_.data, extra.written());
    } else {
      AddValue(&texture_.layout, sizeof texture_.layout);
    }
  }

  State& state_ = State::Get();
  Modules::Module& module_;
  void** arguments_;
  v1::Call call_;
  std::vector<client::DeviceArray> arrays_;
  // One for each binding.
  std::vector<int64_t> offsets_;
  std::vector<const void*> written_;
  // The latest.
  Texture texture_{};
};

// Ends the program at once if no device that is present can take the kernel.
const client::Kernel& Prepared(Modules::Function& function) {
  if (function.prepared) return *function.prepared;
  CommandStream& commands = State::Get().commands;
  const v1::CompiledKernel& compiled = *function.compiled;
  const std::string& refusal = compiled.port().refusal();
  if (!compiled.has_signature()) Stop(absl::StrCat("cannot run ", compiled.name(), ": ", refusal));
  v1::KernelSource source = function.module->description.source();
  source.set_entry(compiled.name());
  *source.mutable_compiled() = compiled;
  client::Kernel kernel = commands.ValueOf(commands.pool().client.Prepare(std::move(source)));
  const auto has_cuda = [](const v1::Device& device) {
    return schema::RuntimeFor(device, v1::API_CUDA) != nullptr;
  };
  if (!refusal.empty() && std::ranges::none_of(commands.pool().eligible, has_cuda)) {
    Stop(absl::StrCat("cannot run ", compiled.signature().name(),
                      ": the pool has no NVIDIA GPU, and the kernel has no port: ", refusal));
  }
  return function.prepared.emplace(std::move(kernel));
}

void CheckConfiguration(const Modules::Function& function, const Configuration& configuration) {
  const auto& [grid, block, shared_bytes, stream] = configuration;
  const cudaDeviceProp& limits = Properties();
  const auto fits = [](dim3 size, const int(&most)[3]) {
    return std::min({size.x, size.y, size.z}) > 0 && std::cmp_less_equal(size.x, most[0]) &&
           std::cmp_less_equal(size.y, most[1]) && std::cmp_less_equal(size.z, most[2]);
  };
  Require(fits(grid, limits.maxGridSize) && fits(block, limits.maxThreadsDim) &&
              std::cmp_less_equal(block.x * block.y * block.z, limits.maxThreadsPerBlock),
          cudaErrorInvalidConfiguration);
  Require(shared_bytes <= limits.sharedMemPerBlockOptin &&
          function.compiled->signature().static_local_bytes() + shared_bytes <=
              limits.sharedMemPerBlockOptin);
  State::Get().CheckStream(stream);
}

std::string Sides(dim3 size) { return absl::StrCat(size.x, "x", size.y, "x", size.z); }

void Launch(const void* kernel, const Configuration& configuration, void** arguments,
            bool is_checked) {
  State& state = State::Get();
  Modules::Function& function = state.modules.FindFunction(kernel);
  try {
    state.commands.context();
    CheckConfiguration(function, configuration);
    const client::Kernel& prepared = Prepared(function);
    CallBuilder(function, prepared, arguments).Launch(prepared, configuration);
  } catch (const Error& error) {
    const auto& [grid, block, shared_bytes, stream] = configuration;
    const std::string& name = function.compiled->signature().name();
    if (error.code == cudaErrorNoDevice)
      Stop(absl::StrCat("cannot run ", name, " without a device"));
    // An empty grid has no work that could be missed. A fault has been reported already.
    if (std::min({grid.x, grid.y, grid.z}) == 0 || error.code >= cudaErrorIllegalAddress) throw;
    Say(absl::StrCat(name, " was not launched with ", Sides(grid), " blocks of ", Sides(block),
                     " threads and ", shared_bytes,
                     " bytes of shared memory: ", MessageOf(error.code)));
    if (!is_checked) NoteUncheckedFailure();
    throw;
  }
}

}  // namespace
}  // namespace encke::cudart

using namespace encke::cudart;  // NOLINT(google-build-using-namespace): the API is global.

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

// Clang's code calls it, by a name that C++ reserves.
unsigned PopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                              cudaStream_t* stream) asm("__cudaPopCallConfiguration");
unsigned PopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
  if (configurations.empty()) Stop("a kernel was called as a plain function, without <<<...>>>");
  const Configuration& latest = configurations.back();
  std::tie(*grid, *block, *shared_bytes, *stream) =
      std::tie(latest.grid, latest.block, latest.shared_bytes, latest.stream);
  configurations.pop_back();
  result_is_dropped = true;
  return 0;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  const bool is_checked = !std::exchange(result_is_dropped, false);
  const cudaError_t result = Api([&] {
    Launch(kernel, {grid, block, shared_bytes, stream}, arguments, is_checked);
  });
  if (!is_checked &&
      (result == cudaErrorInvalidDeviceFunction || result == cudaErrorInitializationError)) {
    Stop(absl::StrCat("cannot launch a kernel: ", MessageOf(result)));
  }
  return result;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return Api([&] {
    const cudaDeviceProp& limits = Properties();
    const size_t shared_bytes =
        State::Get().modules.FindFunction(kernel).compiled->signature().static_local_bytes();
    const int version = 10 * limits.major + limits.minor;
    Store(attributes,
          cudaFuncAttributes{
              .sharedSizeBytes = shared_bytes,
              .maxThreadsPerBlock = limits.maxThreadsPerBlock,
              .numRegs = limits.regsPerMultiprocessor / limits.maxThreadsPerMultiProcessor,
              .ptxVersion = version,
              .binaryVersion = version,
              .maxDynamicSharedSizeBytes =
                  static_cast<int>(limits.sharedMemPerBlockOptin -
                                   std::min(shared_bytes, limits.sharedMemPerBlockOptin))});
  });
}

// A launch may use all the shared memory that there is, whether or not it has asked.
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return Api([&] {
    State::Get().modules.FindFunction(kernel);
    Require(attribute != cudaFuncAttributeMaxDynamicSharedMemorySize ||
            std::cmp_less_equal(value, Properties().sharedMemPerBlockOptin));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                          int block_threads, size_t shared_bytes) {
  return Api([&] {
    Require(block_threads > 0);
    const cudaDeviceProp& limits = Properties();
    shared_bytes +=
        State::Get().modules.FindFunction(kernel).compiled->signature().static_local_bytes();
    Store(blocks, std::min({limits.maxBlocksPerMultiProcessor,
                            limits.maxThreadsPerMultiProcessor / block_threads,
                            static_cast<int>(limits.sharedMemPerMultiprocessor /
                                             std::max<size_t>(shared_bytes, 1))}));
  });
}
