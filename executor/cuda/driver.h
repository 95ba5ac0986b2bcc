// Loads NVIDIA's driver, and turns its error codes into job failures.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "executor/cuda/api.h"

namespace encke::cuda {

struct Driver : DriverApi {
  // Loads and initialises the driver. NOT_FOUND if this host has no driver or no GPU.
  static absl::StatusOr<Driver> Load();

  // Returns the kind of failure that the code implies. A kernel's fault is sticky: any call after
  // the launch may report it, and then all do. It is CRASH, so the worker replaces this process.
  absl::Status Check(int code, absl::string_view doing) const;

  // 13000 for CUDA 13.0.
  int version = 0;
};

// These two must not outlive the context.
using ModuleHandle = std::unique_ptr<CUmod_st, int (*)(CUmod_st*)>;
using EventHandle = std::unique_ptr<CUevent_st, int (*)(CUevent_st*)>;

}  // namespace encke::cuda
