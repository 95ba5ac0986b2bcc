// The pool as a program that knows nothing of Encke finds it, through the OpenCL driver or the CUDA
// runtime.
#pragma once

#include <span>
#include <vector>

#include "client/client.h"
#include "client/program_settings.h"

namespace encke::client {

struct ProgramPool {
  // Fails unless some device is eligible, after any worker that is starting. The result must never
  // be destroyed, since a program may use it in its exit handlers.
  static absl::StatusOr<ProgramPool> Connect();

  // The first has the program's id, and the others have their `number` after it.
  absl::StatusOr<Context> OpenContext(uint64_t number);

  ProgramSettings settings;
  Client client;
  std::vector<v1::Device> eligible;
};

// The one whose limits a program is told. There is at least one.
const v1::Device& BestDevice(std::span<const v1::Device> eligible);

}  // namespace encke::client
