// Memory that processes share.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace encke {

// Makes a zeroed memory file whose size is sealed, so that no peer can shrink it under a mapping.
absl::StatusOr<Fd> CreateMemoryFile(const char* name, uint64_t size_bytes);

// Large memory is quicker to fill and to register with a NIC in huge pages. A memory file gets them
// only where /sys/kernel/mm/transparent_hugepage/shmem_enabled allows.
void PreferHugePages(std::span<char> mapped);

// Owns a shared, writable mapping of the start of a file.
class Mapping {
 public:
  static absl::StatusOr<Mapping> Create(int fd, uint64_t size_bytes);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  ~Mapping();

  std::span<char> bytes() const { return bytes_; }

 private:
  explicit Mapping(std::span<char> bytes) : bytes_(bytes) {}

  std::span<char> bytes_;
};

}  // namespace encke
