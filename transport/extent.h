#pragma once

#include <cstdint>
#include <span>
#include <variant>

namespace encke::transport {

// Part of an open file, which the caller keeps open.
struct FileRange {
  int fd;
  uint64_t offset;
  uint64_t size_bytes;
};

// Where a transfer reads, and where it writes. Neither owns its bytes.
using Source = std::variant<std::span<const char>, FileRange>;
using Sink = std::variant<std::span<char>, FileRange>;

}  // namespace encke::transport
