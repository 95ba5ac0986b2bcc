// The calls that copy and set memory.
#include "cuda/runtime/state.h"
#include "cuda/runtime/transfer.h"

using namespace encke::cudart;  // NOLINT(google-build-using-namespace): the API is global.

namespace {

// Unset for a call that does not end in Async.
using Stream = std::optional<cudaStream_t>;
constexpr Stream kBlocking;

// Many programs never look at what a copy returns. A fault or a lack of devices is already
// reported.
cudaError_t CopyApi(absl::FunctionRef<void()> call) {
  const cudaError_t result = Api(call);
  if (result != cudaSuccess && result != cudaErrorNoDevice && result < cudaErrorIllegalAddress) {
    Say(std::string("a copy or a set was not done: ") + MessageOf(result));
  }
  return result;
}

// The addresses tell where each side is, and so `kind` is only checked.
void CopyIn(Stream stream, Rows to, Rows from, cudaExtent extent, cudaMemcpyKind kind) try {
  State& state = State::Get();
  if (!DeviceMemory::IsDeviceAddress(to.start)) RequireFailuresChecked();
  state.commands.context();
  state.CheckStream(stream.value_or(nullptr));
  Require(kind >= cudaMemcpyHostToHost && kind <= cudaMemcpyDefault,
          cudaErrorInvalidMemcpyDirection);
  const auto fits = [&](Rows side, cudaMemcpyKind from_or_to_host) {
    return (kind != from_or_to_host && kind != cudaMemcpyDeviceToDevice) || extent.width == 0 ||
           DeviceMemory::IsDeviceAddress(side.start) || state.host.KindOf(side.start);
  };
  Require(fits(to, cudaMemcpyHostToDevice) && fits(from, cudaMemcpyDeviceToHost));
  Copy(to, from, extent, /*waits=*/!stream);
} catch (const Error&) {
  if (!DeviceMemory::IsDeviceAddress(to.start)) NoteMissedResult();
  throw;
}

void FillIn(Stream stream, Rows to, int value, cudaExtent extent) {
  State::Get().commands.context();
  State::Get().CheckStream(stream.value_or(nullptr));
  Fill(to, static_cast<char>(value), extent);
}

Rows InSymbol(const void* symbol, size_t offset, size_t bytes) {
  Modules& modules = State::Get().modules;
  Modules::Variable& variable = modules.FindVariable(symbol);
  const size_t size_bytes = variable.description->size_bytes();
  Require(offset <= size_bytes && bytes <= size_bytes - offset);
  return {modules.AddressOf(variable) + offset};
}

Rows InPitched(const cudaPitchedPtr& memory, cudaPos at) {
  const size_t slice_pitch = memory.pitch * memory.ysize;
  return {static_cast<char*>(memory.ptr) + at.z * slice_pitch + at.y * memory.pitch + at.x,
          memory.pitch, slice_pitch};
}

// The position and the extent count bytes along a row.
Rows InArray(cudaArray_const_t handle, cudaPos at, cudaExtent extent = {}) {
  const cudaArray& array = ArrayOf(handle);
  Require(at.x + extent.width <= array.row_bytes() && at.y + extent.height <= array.rows());
  return InPitched({array.data, array.row_bytes(), array.row_bytes(), array.rows()}, at);
}

void CopyBox(Stream stream, const cudaMemcpy3DParms* copy) {
  Require(copy != nullptr);
  // Along a row, an array's position counts texels, and so does the extent if there is an array.
  cudaExtent extent = copy->extent;
  if (cudaArray_t array = copy->srcArray != nullptr ? copy->srcArray : copy->dstArray) {
    extent.width *= ArrayOf(array).texel_bytes();
  }
  const auto side = [&](cudaArray_t array, const cudaPitchedPtr& memory, cudaPos at) {
    Require((array == nullptr) != (memory.ptr == nullptr));
    if (array == nullptr) return InPitched(memory, at);
    return InArray(array, {at.x * ArrayOf(array).texel_bytes(), at.y, at.z}, extent);
  };
  CopyIn(stream, side(copy->dstArray, copy->dstPtr, copy->dstPos),
         side(copy->srcArray, copy->srcPtr, copy->srcPos), extent, copy->kind);
}

}  // namespace

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return CopyApi([&] { CopyIn(kBlocking, {to}, {from}, {bytes, 1, 1}, kind); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return CopyApi([&] { CopyIn(stream, {to}, {from}, {bytes, 1, 1}, kind); });
}

cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device,
                           size_t bytes) {
  return CopyApi([&] {
    Require(to_device == 0 && from_device == 0, cudaErrorInvalidDevice);
    CopyIn(kBlocking, {to}, {from}, {bytes, 1, 1}, cudaMemcpyDeviceToDevice);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  return CopyApi([&] {
    Require(to_device == 0 && from_device == 0, cudaErrorInvalidDevice);
    CopyIn(stream, {to}, {from}, {bytes, 1, 1}, cudaMemcpyDeviceToDevice);
  });
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return CopyApi([&] {
    CopyIn(kBlocking, {to, to_pitch}, {from, from_pitch}, {width, height, 1}, kind);
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return CopyApi([&] {
    CopyIn(stream, {to, to_pitch}, {from, from_pitch}, {width, height, 1}, kind);
  });
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy) {
  return CopyApi([&] { CopyBox(kBlocking, copy); });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  return CopyApi([&] { CopyBox(stream, copy); });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return CopyApi([&] {
    CopyIn(kBlocking, InSymbol(symbol, offset, bytes), {from}, {bytes, 1, 1}, kind);
  });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return CopyApi([&] {
    CopyIn(stream, InSymbol(symbol, offset, bytes), {from}, {bytes, 1, 1}, kind);
  });
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return CopyApi([&] {
    CopyIn(kBlocking, {to}, InSymbol(symbol, offset, bytes), {bytes, 1, 1}, kind);
  });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return CopyApi([&] {
    CopyIn(stream, {to}, InSymbol(symbol, offset, bytes), {bytes, 1, 1}, kind);
  });
}

cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t bytes,
                              cudaMemcpyKind kind) {
  return CopyApi([&] { CopyIn(kBlocking, InArray(to, {x, y}), {from}, {bytes, 1, 1}, kind); });
}

cudaError_t cudaMemcpyToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from,
                                   size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return CopyApi([&] { CopyIn(stream, InArray(to, {x, y}), {from}, {bytes, 1, 1}, kind); });
}

cudaError_t cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t bytes,
                                cudaMemcpyKind kind) {
  return CopyApi([&] { CopyIn(kBlocking, {to}, InArray(from, {x, y}), {bytes, 1, 1}, kind); });
}

cudaError_t cudaMemcpyFromArrayAsync(void* to, cudaArray_const_t from, size_t x, size_t y,
                                     size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return CopyApi([&] { CopyIn(stream, {to}, InArray(from, {x, y}), {bytes, 1, 1}, kind); });
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from,
                                size_t from_pitch, size_t width, size_t height,
                                cudaMemcpyKind kind) {
  return CopyApi([&] {
    const cudaExtent extent{width, height, 1};
    CopyIn(kBlocking, InArray(to, {x, y}, extent), {from, from_pitch}, extent, kind);
  });
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from,
                                     size_t from_pitch, size_t width, size_t height,
                                     cudaMemcpyKind kind, cudaStream_t stream) {
  return CopyApi([&] {
    const cudaExtent extent{width, height, 1};
    CopyIn(stream, InArray(to, {x, y}, extent), {from, from_pitch}, extent, kind);
  });
}

cudaError_t cudaMemcpy2DFromArray(void* to, size_t to_pitch, cudaArray_const_t from, size_t x,
                                  size_t y, size_t width, size_t height, cudaMemcpyKind kind) {
  return CopyApi([&] {
    const cudaExtent extent{width, height, 1};
    CopyIn(kBlocking, {to, to_pitch}, InArray(from, {x, y}, extent), extent, kind);
  });
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* to, size_t to_pitch, cudaArray_const_t from, size_t x,
                                       size_t y, size_t width, size_t height, cudaMemcpyKind kind,
                                       cudaStream_t stream) {
  return CopyApi([&] {
    const cudaExtent extent{width, height, 1};
    CopyIn(stream, {to, to_pitch}, InArray(from, {x, y}, extent), extent, kind);
  });
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t to, size_t to_x, size_t to_y,
                                     cudaArray_const_t from, size_t from_x, size_t from_y,
                                     size_t width, size_t height, cudaMemcpyKind kind) {
  return CopyApi([&] {
    const cudaExtent extent{width, height, 1};
    CopyIn(kBlocking, InArray(to, {to_x, to_y}, extent), InArray(from, {from_x, from_y}, extent),
           extent, kind);
  });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return CopyApi([&] { FillIn(kBlocking, {to}, value, {bytes, 1, 1}); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return CopyApi([&] { FillIn(stream, {to}, value, {bytes, 1, 1}); });
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return CopyApi([&] { FillIn(kBlocking, {to, pitch}, value, {width, height, 1}); });
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return CopyApi([&] { FillIn(stream, {to, pitch}, value, {width, height, 1}); });
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  return CopyApi([&] { FillIn(kBlocking, InPitched(to, {}), value, extent); });
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent,
                              cudaStream_t stream) {
  return CopyApi([&] { FillIn(stream, InPitched(to, {}), value, extent); });
}
