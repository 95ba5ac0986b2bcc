// Reads and writes the headers of NumPy's .npy files, in format versions 1 to 3.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/numpy_types.h"
#include "client/array.h"

namespace encke::client {

inline constexpr absl::string_view kNpyMagic = "\x93NUMPY";
inline constexpr uint64_t kMaxNpyHeaderBytes = 1 << 20;

struct NpyHeader {
  Layout layout;
  numpy::ElementType type;
  // The elements fill the rest of the file.
  uint64_t data_offset;
};

// Whether the name ends in .npy, in any letter case.
bool IsNpyName(const std::filesystem::path& path);
// Whether the name ends in .csv or .tsv, which hold numbers as text.
bool IsTableName(const std::filesystem::path& path);

// `start` is the whole file, or at least its first kMaxNpyHeaderBytes.
absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view start, uint64_t file_bytes);

// The header for `size_bytes` of data. Without a dtype, it describes one dimension of bytes.
absl::StatusOr<std::string> FormatNpyHeader(const Layout& layout, uint64_t size_bytes);

}  // namespace encke::client
