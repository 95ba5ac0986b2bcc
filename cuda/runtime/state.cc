#include "cuda/runtime/state.h"

namespace encke::cudart {

State& State::Get() {
  static auto* const kState = new State;
  return *kState;
}

std::optional<Pointee> State::ForLaunch(const void* pointer) {
  return DeviceMemory::IsDeviceAddress(pointer) ? device.Find(pointer) : host.ForLaunch(pointer);
}

void State::CheckStream(cudaStream_t stream) const {
  // The first three are the default streams.
  Require(reinterpret_cast<uintptr_t>(stream) <= 2 || streams.contains(stream),
          cudaErrorInvalidResourceHandle);
}

void State::Reset() {
  try {
    host.Synchronize();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a reset is how a fault is cleared.
  }
  events.clear();
  streams.clear();
  textures.clear();
  arrays.clear();
  timeline = {};
  modules.ForgetAddresses();
  host.DropCopies();
  device.FreeAll();
  commands.Reset();
}

}  // namespace encke::cudart
