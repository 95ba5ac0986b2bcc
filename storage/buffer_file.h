// The on-disk format of one buffer. Private to this folder.
//
// The file has the buffer's bytes, then the Checksum of each block as 8 little-endian bytes, then
// the buffer's checksum and size in hex, and last " encke-buffer 2\n". The blocks' checksums are
// trusted only if they combine to the buffer's checksum. Version 1 lacks them.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "transport/store.h"

namespace encke::storage {

// The metadata of one such file. It holds no descriptor. Thread-safe.
class BufferFile : public std::enable_shared_from_this<BufferFile> {
 public:
  // How long the file is for a buffer of this size.
  static uint64_t FileBytes(uint64_t size_bytes);
  // Appends the checksums and trailer to a buffer's bytes. DATA_LOSS unless they match `checksum`.
  static absl::StatusOr<std::shared_ptr<BufferFile>> Finish(int fd, uint64_t size_bytes,
                                                            const std::string& checksum);
  // Reads only the trailer. DATA_LOSS if its version is unknown or the file has the wrong length.
  static absl::StatusOr<std::shared_ptr<BufferFile>> ReadTrailer(const std::filesystem::path& path);

  BufferFile(int version, uint64_t size_bytes, std::string checksum)
      : version_(version), size_bytes_(size_bytes), checksum_(std::move(checksum)) {}

  uint64_t size_bytes() const { return size_bytes_; }
  const std::string& checksum() const { return checksum_; }

  // The result verifies what it reads from `file`. On a mismatch it calls `on_damage` with the
  // DATA_LOSS error that it is about to return.
  std::unique_ptr<transport::Outgoing> Read(Fd file,
                                            std::function<void(const absl::Status&)> on_damage);

 private:
  class Reader;

  const int version_;
  const uint64_t size_bytes_;
  const std::string checksum_;
  std::mutex mutex_;
  // For version 1: the blocks' checksums, once a reader has verified the whole file.
  std::vector<uint64_t> verified_checksums_;
};

}  // namespace encke::storage
