// Reads precompiled kernels, and finds out which board or architecture each is for.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "encke/v1/kernel.pb.h"

namespace encke::client {

// Returns OPENCL if the extension names no other format.
v1::Binary::Format BinaryFormatOf(const std::filesystem::path& path);

struct BinaryFile {
  // If `board` is empty, it is read from the file, where the format records one.
  // With `given`, the path only names that content.
  static absl::StatusOr<BinaryFile> Read(const std::filesystem::path& path,
                                         const std::string& board,
                                         const std::optional<std::string>& given = std::nullopt);

  v1::Api api() const;

  v1::Binary message;
  // The content to send to the broker's store. Empty if it is inline in `message`.
  std::string bytes;
};

}  // namespace encke::client
