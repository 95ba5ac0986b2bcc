// A scratch file for the bodies of large tuples, so that they need not stay in memory. The store
// has the bodies too, so the file is unlinked and disappears with the process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/fd.h"

namespace encke::tuplespace {

// Thread-safe, since the journal's thread reads bodies and may hold the last reference to one.
class SpillFile : public std::enable_shared_from_this<SpillFile> {
 public:
  // A range of the file, which is freed when the object is destroyed.
  class Extent {
   public:
    Extent(Extent&&) noexcept = default;
    ~Extent();

    uint64_t size_bytes() const { return size_bytes_; }
    // Ends the process if the bytes cannot be read back intact. A restart reloads the store.
    std::string Read() const;

   private:
    friend class SpillFile;
    Extent(std::shared_ptr<SpillFile> file, uint64_t offset, const std::string& bytes);

    std::shared_ptr<SpillFile> file_;
    uint64_t offset_;
    uint64_t size_bytes_;
    uint64_t checksum_;
  };

  static absl::StatusOr<std::shared_ptr<SpillFile>> Create(const std::filesystem::path& folder);
  explicit SpillFile(Fd file) : file_(std::move(file)) {}

  // Returns nothing if the disk is nearly full, since the store needs what is left.
  std::optional<Extent> Write(const std::string& bytes);

 private:
  uint64_t Allocate(uint64_t length_bytes);
  void Free(uint64_t offset, uint64_t length_bytes);

  const Fd file_;
  std::mutex mutex_;
  uint64_t end_ = 0;
  // The offsets of free ranges, by their length. Without reuse the file would grow without end.
  absl::flat_hash_map<uint64_t, std::vector<uint64_t>> holes_;
};

}  // namespace encke::tuplespace
