// All that the runtime knows of the program.
#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "cuda/runtime/modules.h"
#include "cuda/runtime/textures.h"
#include "cuda/runtime/timeline.h"

struct CUevent_st {
  bool is_timed;
  // Null until it is recorded.
  std::shared_ptr<const encke::cudart::Mark> mark;
};

struct CUstream_st {};

namespace encke::cudart {

// Use it only within Api.
struct State {
  // It is never destroyed, since a program's own destructors may use it.
  static State& Get();

  // What a kernel gets for a pointer, of the device or of the host. Unset if it leads nowhere.
  std::optional<Pointee> ForLaunch(const void* pointer);
  void CheckStream(cudaStream_t stream) const;
  // As cudaDeviceReset, but the host's memory stays valid.
  void Reset();

  CommandStream commands;
  DeviceMemory device{commands};
  HostMemory host{commands, device};
  Modules modules{commands, device, host};
  Timeline timeline;
  absl::flat_hash_map<cudaArray_const_t, std::unique_ptr<cudaArray>> arrays;
  absl::flat_hash_map<uint64_t, Texture> textures;
  absl::flat_hash_map<cudaStream_t, std::unique_ptr<CUstream_st>> streams;
  absl::flat_hash_map<cudaEvent_t, std::unique_ptr<CUevent_st>> events;
};

}  // namespace encke::cudart
