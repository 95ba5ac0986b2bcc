// How a program that knows nothing of Encke is told to use the pool: by the variables that `encke
// exec` sets from its flags. docs/opencl.md lists them.
#pragma once

#include "client/client.h"

namespace encke::client {

struct ProgramSettings {
  enum class DeviceType { kGpu, kCpu, kAccelerator };

  // An error names the variable.
  static absl::StatusOr<ProgramSettings> FromEnvironment();

  Options client;
  // Its `program` stands for this process's executable and arguments.
  ContextOptions context;
  // What the pool calls itself.
  DeviceType device_type = DeviceType::kGpu;
  // As in v1::VirtualDevice.
  bool always_optimize = false;
};

// Separates the selectors in ENCKE_REQUIRE and ENCKE_PREFER, each of which may have commas.
inline constexpr char kSelectorSeparator[] = ";";

}  // namespace encke::client
