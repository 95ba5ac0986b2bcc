// An executor's command line, as proto/encke/internal/executor.proto describes it.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "base/limits.h"
#include "sandbox/sandbox.h"

namespace encke::executor {

struct Arguments {
  // Unset for `discover`, which lists the devices.
  std::optional<std::string> device_key;
  std::set<std::string> known;
  std::filesystem::path cache;
  uint64_t build_memory_bytes = Limits().build_memory.value();
  std::optional<sandbox::Paths> sandbox;

  static std::optional<Arguments> Parse(std::span<char*> words);
};

}  // namespace encke::executor
