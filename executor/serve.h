// The main function of every executor. proto/encke/internal/executor.proto has the protocol.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "executor/backend.h"

namespace encke::executor {

struct Api {
  internal::Discovery (*discover)();
  // `device_index` is a position in the list that `discover` returns.
  absl::StatusOr<std::unique_ptr<Backend>> (*open)(size_t device_index);
};

// Ends the process without unloading the runtime, which can hang or crash after a kernel's fault.
[[noreturn]] void Main(const Api& api, std::span<char*> words);

}  // namespace encke::executor
