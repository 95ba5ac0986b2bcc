// Checks a launch against its kernel's signature, as the broker checks a job's.
#pragma once

#include <vector>

#include "client/internal/contexts/command_sink.h"
#include "client/request.h"

namespace encke::client {

class ContextEngine;

// Binds the submission's launch, arguments, symbols and outputs.
absl::StatusOr<v1::Call> BindCall(const Kernel& kernel, const v1::Submission& submission);

struct LaunchCommand {
  static absl::StatusOr<LaunchCommand> Bind(const Request& request, const ContextEngine& engine);
  // As Context::Launch takes a call.
  static absl::StatusOr<LaunchCommand> OfCall(const Kernel& kernel, v1::Call call,
                                              std::span<const DeviceArray> arrays,
                                              const ContextEngine& engine);

  Kernel kernel;
  v1::Command command;
  std::vector<Range> written;
};

}  // namespace encke::client
