#include "cuda/runtime/device.h"

#include "base/units.h"
#include "cuda/runtime/state.h"

namespace encke::cudart {
namespace {

cudaDeviceProp Describe(const v1::Device& best, uint64_t memory_bytes) {
  uint64_t threads = 0;
  uint64_t shared_bytes = 0;
  for (const v1::Runtime& runtime : best.runtimes()) {
    threads = std::max(threads, runtime.max_group_size());
    shared_bytes = std::max(shared_bytes, runtime.local_memory_bytes());
  }
  cudaDeviceProp found{};
  ("Encke (" + best.name() + ")").copy(found.name, sizeof found.name - 1);
  found.totalGlobalMem = memory_bytes;
  found.multiProcessorCount = static_cast<int>(std::max(best.compute_units(), 1U));
  found.clockRate = found.memoryClockRate = static_cast<int>(std::max(best.clock_mhz(), 1U) * 1000);
  found.maxThreadsPerBlock = static_cast<int>(std::min<uint64_t>(threads, 1024));
  found.sharedMemPerBlock = std::min(shared_bytes, 48 * kKiB);
  found.sharedMemPerBlockOptin = found.sharedMemPerMultiprocessor =
      std::min(shared_bytes, 163 * kKiB);

  // The rest are those of the compute capability, or say which calls the runtime has.
  found.major = 8;
  found.warpSize = 32;
  std::ranges::copy(std::array{1024, 1024, 64}, found.maxThreadsDim);
  std::ranges::copy(std::array{INT32_MAX, 65535, 65535}, found.maxGridSize);
  found.maxThreadsPerMultiProcessor = 2048;
  found.maxBlocksPerMultiProcessor = 32;
  found.regsPerBlock = found.regsPerMultiprocessor = 65536;
  found.totalConstMem = 64 * kKiB;
  found.memPitch = INT32_MAX;
  found.textureAlignment = found.surfaceAlignment = 512;
  found.texturePitchAlignment = 32;
  found.maxTexture1D = 131072;
  std::ranges::copy(std::array{131072, 65536}, found.maxTexture2D);
  std::ranges::copy(std::array{16384, 16384, 16384}, found.maxTexture3D);
  std::ranges::copy(std::array{32768, 2048}, found.maxTexture1DLayered);
  std::ranges::copy(std::array{32768, 32768, 2048}, found.maxTexture2DLayered);
  found.singleToDoublePrecisionPerfRatio = 2;
  found.canMapHostMemory = found.unifiedAddressing = found.managedMemory = 1;
  found.hostRegisterSupported = found.memoryPoolsSupported = 1;
  // No device tells these. Programs size buffers by them and divide by them, so they are not 0.
  found.memoryBusWidth = 256;
  found.l2CacheSize = found.persistingL2CacheMaxSize = found.accessPolicyMaxWindowSize = 4 * kMiB;
  return found;
}

void CheckDevice(int device) {
  State::Get().commands.pool();
  Require(device == 0, cudaErrorInvalidDevice);
}

int AttributeOf(const cudaDeviceProp& properties, cudaDeviceAttr attribute) {
#define ENCKE_ATTRIBUTE(name, value, field) {name, static_cast<int>(properties.field)},
  const std::map<cudaDeviceAttr, int> all = {__ENCKE_ATTRIBUTES(ENCKE_ATTRIBUTE)};
  Require(all.contains(attribute));
  return all.at(attribute);
}

}  // namespace

const cudaDeviceProp& Properties() {
  State& state = State::Get();
  static const cudaDeviceProp kProperties =
      Describe(client::BestDevice(state.commands.pool().eligible), state.device.capacity_bytes());
  return kProperties;
}

}  // namespace encke::cudart

using namespace encke::cudart;  // NOLINT(google-build-using-namespace): the API is global.

cudaError_t cudaGetDeviceCount(int* count) {
  return Api([&] {
    Store(count, 0);
    CheckDevice(0);
    *count = 1;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return Api([&] {
    Store(device, 0);
    CheckDevice(0);
  });
}

cudaError_t cudaSetDevice(int device) {
  return Api([&] { CheckDevice(device); });
}

cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp* /*wanted*/) {
  return cudaGetDevice(device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return Api([&] {
    CheckDevice(device);
    Store(properties, Properties());
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return Api([&] {
    CheckDevice(device);
    Store(value, AttributeOf(Properties(), attribute));
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return Api([&] {
    CheckDevice(device | peer);
    Store(can, 0);
  });
}

// No device is its own peer.
cudaError_t cudaDeviceEnablePeerAccess(int /*peer*/, unsigned /*flags*/) {
  return Api([] { throw Error{cudaErrorInvalidDevice}; });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) { return cudaDeviceEnablePeerAccess(peer, 0); }

cudaError_t cudaRuntimeGetVersion(int* version) {
  return Api([&] { Store(version, CUDART_VERSION); });
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaDeviceReset() {
  return Api([] { State::Get().Reset(); });
}
