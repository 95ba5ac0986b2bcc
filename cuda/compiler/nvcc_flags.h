// nvcc's command line.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace encke::cc {

using Words = std::vector<std::string>;

struct NvccFlags {
  enum class Goal { kProgram, kObjects, kPreprocessed, kDeviceLink, kVersion, kToolkit };
  enum class Language { kCuda, kCpp, kC, kLinkerInput };
  struct Input {
    std::string path;
    Language language;
  };

  // An error names the flag.
  static absl::StatusOr<NvccFlags> Parse(std::span<const std::string> words);

  Goal goal = Goal::kProgram;
  std::vector<Input> inputs;
  std::string output;
  // Empty for the default.
  std::string standard;
  std::string host_compiler;
  bool verbose = false;
  std::vector<std::filesystem::path> include_dirs;
  std::vector<std::filesystem::path> forced_includes;
  // For every compilation: -D, -U, -I and the like.
  Words preprocessor;
  // For the host's code alone, and for linking.
  Words host;
  Words dependencies;
  // They come after the objects.
  Words linker;
  // NVRTC's options that change results.
  Words device;
};

}  // namespace encke::cc
