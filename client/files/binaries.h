// Kernels that have been built already. Private to this folder.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "encke/v1/kernel.pb.h"

namespace encke::client {

// OPENCL if the extension names no format.
v1::Binary::Format BinaryFormatOf(const std::filesystem::path& path);

struct BinaryFile {
  // An empty `board` is taken from the file, if that tells.
  static absl::StatusOr<BinaryFile> Read(const std::filesystem::path& path,
                                         const std::string& board);

  v1::Api api() const;

  v1::Binary message;
  // For the broker's store. Empty if they are in `described`.
  std::string bytes;
};

}  // namespace encke::client
