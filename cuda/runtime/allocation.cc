// The calls that allocate, free and describe memory.
#include "base/saturating.h"
#include "cuda/runtime/state.h"

using namespace encke::cudart;  // NOLINT(google-build-using-namespace): the API is global.

namespace {

using Kind = HostMemory::Kind;

constexpr size_t kPitchAlignmentBytes = 512;

cudaError_t AllocateOnHost(void** pointer, size_t bytes, Kind kind) {
  return Api([&] {
    Store(pointer, nullptr);
    State& state = State::Get();
    state.commands.pool();
    Require(kind != Kind::kManaged || bytes <= state.device.capacity_bytes(),
            cudaErrorMemoryAllocation);
    *pointer = state.host.Allocate(bytes, kind);
  });
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return Api([&] {
    Store(pointer, nullptr);
    *pointer = State::Get().device.Allocate(bytes);
  });
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t /*stream*/) {
  return cudaMalloc(pointer, bytes);
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return Api([&] {
    Store(pointer, nullptr);
    Store(pitch, encke::SaturatingAdd(width, -width % kPitchAlignmentBytes));
    *pointer = State::Get().device.Allocate(encke::SaturatingMultiply(*pitch, height));
  });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* pointer, cudaExtent extent) {
  if (pointer == nullptr) return cudaMalloc(nullptr, 0);
  *pointer = {.xsize = extent.width, .ysize = extent.height};
  return cudaMallocPitch(&pointer->ptr, &pointer->pitch, extent.width,
                         encke::SaturatingMultiply(extent.height, extent.depth));
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned /*flags*/) {
  return AllocateOnHost(pointer, bytes, Kind::kManaged);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return AllocateOnHost(pointer, bytes, Kind::kPinned);
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return cudaMallocHost(pointer, bytes);
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned /*flags*/) {
  return Api([&] { State::Get().host.Register(pointer, bytes, Kind::kRegistered); });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return Api([&] {
    Require(State::Get().host.Release(pointer, Kind::kRegistered),
            cudaErrorHostMemoryNotRegistered);
  });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* pointer, unsigned /*flags*/) {
  return Api([&] {
    Require(State::Get().host.KindOf(pointer).has_value());
    Store(on_device, pointer);
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t /*stream*/) {
  return Api([&] {
    State& state = State::Get();
    state.commands.context();
    if (pointer != nullptr && !state.host.Release(pointer, Kind::kManaged))
      state.device.Free(pointer);
  });
}

// On a GPU this waits for the device, and programs then read what kernels wrote to the host.
cudaError_t cudaFree(void* pointer) {
  const cudaError_t waited = Api([] {
    if (State::Get().host.awaits_device()) State::Get().host.Synchronize();
  });
  return waited != cudaSuccess ? waited : cudaFreeAsync(pointer, nullptr);
}

cudaError_t cudaFreeHost(void* pointer) {
  return Api(
      [&] { Require(pointer == nullptr || State::Get().host.Release(pointer, Kind::kPinned)); });
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return Api([&] {
    const DeviceMemory& device = State::Get().device;
    if (free_bytes != nullptr) *free_bytes = device.capacity_bytes() - device.used_bytes();
    if (total_bytes != nullptr) *total_bytes = device.capacity_bytes();
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return Api([&] {
    void* const same = const_cast<void*>(pointer);
    Store(attributes,
          cudaPointerAttributes{cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, same});
    if (State::Get().device.Find(pointer)) *attributes = {cudaMemoryTypeDevice, 0, same, nullptr};
    if (const std::optional<Kind> kind = State::Get().host.KindOf(pointer)) {
      const bool managed = kind == Kind::kManaged || kind == Kind::kManagedVariable;
      *attributes = {managed ? cudaMemoryTypeManaged : cudaMemoryTypeHost, 0, same, same};
    }
  });
}
