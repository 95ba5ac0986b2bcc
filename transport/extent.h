// The bytes that a transfer reads or writes: a span of memory, or a range of an open file.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <variant>

#include "absl/status/status.h"

namespace encke::transport {

// Reads a file that has checksums. Returns DATA_LOSS if the bytes differ from those stored.
class FileVerifier {
 public:
  virtual absl::Status ReadVerified(uint64_t offset, std::span<char> bytes) = 0;

 protected:
  ~FileVerifier() = default;
};

// Part of an open file, which the caller keeps open.
struct FileRange {
  int fd;
  uint64_t offset;
  uint64_t size_bytes;
  // Set if the range is in a stored buffer, whose checksums are verified as it is read.
  FileVerifier* verifier = nullptr;
};

// Reads the range, through its verifier if it has one. `bytes` is as long as the range.
absl::Status ReadRange(const FileRange& range, std::span<char> bytes);

// Where a transfer reads, and where it writes. Neither owns its bytes.
using Source = std::variant<std::span<const char>, FileRange>;
using Sink = std::variant<std::span<char>, FileRange>;

// Is given the index of each block (see checksum.h) once it has arrived, in any order. A transfer
// that starts again gives them all again.
using BlockCallback = std::function<void(uint64_t block, bool on_device)>;

// For a buffer that is on its way to a device's own memory.
struct DeviceTarget {
  // If not -1, a dma-buf of that memory. A NIC that can register it puts whole blocks there, and
  // not in the sink. This process cannot read them, so the caller must verify them on the device.
  int dma_buf = -1;
  BlockCallback on_block;
};

// `Extent` is Source or Sink.
template <typename Extent>
uint64_t SizeOf(const Extent& extent) {
  const auto* file = std::get_if<FileRange>(&extent);
  return file != nullptr ? file->size_bytes : std::get<0>(extent).size();
}

template <typename Extent>
Extent PartOf(const Extent& extent, uint64_t offset, uint64_t size_bytes) {
  if (const auto* file = std::get_if<FileRange>(&extent)) {
    return FileRange{file->fd, file->offset + offset, size_bytes, file->verifier};
  }
  return std::get<0>(extent).subspan(offset, size_bytes);
}

}  // namespace encke::transport
