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

// `Extent` is Source or Sink.
template <typename Extent>
uint64_t SizeOf(const Extent& extent) {
  const auto* file = std::get_if<FileRange>(&extent);
  return file != nullptr ? file->size_bytes : std::get<0>(extent).size();
}

template <typename Extent>
Extent PartOf(const Extent& extent, uint64_t offset, uint64_t size_bytes) {
  if (const auto* file = std::get_if<FileRange>(&extent)) {
    return FileRange{file->fd, file->offset + offset, size_bytes};
  }
  return std::get<0>(extent).subspan(offset, size_bytes);
}

}  // namespace encke::transport
