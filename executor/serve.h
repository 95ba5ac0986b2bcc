// The main function of every executor. proto/encke/internal/executor.proto has the protocol.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>

#include "executor/backend.h"

namespace encke::executor {

struct Api {
  internal::Discovery (*discover)(const std::set<std::string>& known);
  absl::StatusOr<std::unique_ptr<Backend>> (*open)(const std::string& device_key);
};

// Ends the process without unloading the runtime, which can hang or crash after a kernel's fault.
[[noreturn]] void Main(const Api& api, std::span<char*> words);

}  // namespace encke::executor
