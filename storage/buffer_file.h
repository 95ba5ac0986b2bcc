// The file that holds one buffer on disk. Private to this folder.
//
// It has the buffer's bytes, then the Checksum of each block as 8 little-endian bytes, then the
// buffer's checksum and size in hex, and last " encke-buffer 2\n". Version 1 lacks the blocks'
// checksums. Those are only believed if together they give the buffer's checksum.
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

// What is known of such a file. It holds no descriptor. Thread-safe.
class BufferFile : public std::enable_shared_from_this<BufferFile> {
 public:
  // How long the file is for a buffer of this size.
  static uint64_t FileBytes(uint64_t size_bytes);
  // Completes a file that has the buffer's bytes. DATA_LOSS unless they have this checksum.
  static absl::StatusOr<std::shared_ptr<BufferFile>> Finish(int fd, uint64_t size_bytes,
                                                            const std::string& checksum);
  // Reads only its end. DATA_LOSS if that is not of a known version, or does not fit its length.
  static absl::StatusOr<std::shared_ptr<BufferFile>> Examine(const std::filesystem::path& path);

  BufferFile(int version, uint64_t size_bytes, std::string checksum)
      : version_(version), size_bytes_(size_bytes), checksum_(std::move(checksum)) {}

  uint64_t size_bytes() const { return size_bytes_; }
  const std::string& checksum() const { return checksum_; }

  // The result's sources verify what they read from `file`. On a mismatch they call `on_damage`
  // with the DATA_LOSS that they are about to return.
  std::unique_ptr<transport::Outgoing> Read(Fd file,
                                            std::function<void(const absl::Status&)> on_damage);

 private:
  class Reader;

  const int version_;
  const uint64_t size_bytes_;
  const std::string checksum_;
  std::mutex mutex_;
  // For version 1: the blocks' checksums, once a reader has been through the whole file.
  std::vector<uint64_t> learnt_checksums_;
};

}  // namespace encke::storage
