// The client's copies of what a context writes, reads and saves in checkpoints.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "base/mapping.h"
#include "base/units.h"
#include "transport/extent.h"

namespace encke::client {

// Up to this size, bytes travel inside a command.
inline constexpr uint64_t kMaxInlineMoveBytes = 256 * kKiB;

// On the heap, or in a memory file that an executor on this host can map.
class HostBytes {
 public:
  // Both start as zeros.
  static absl::StatusOr<std::unique_ptr<HostBytes>> OnHeap(uint64_t size_bytes);
  static absl::StatusOr<std::unique_ptr<HostBytes>> InFile(uint64_t size_bytes);

  std::span<char> bytes() const { return bytes_; }
  // Negative if the bytes are on the heap.
  int fd() const { return file_.get(); }

  // Call this if an executor that is out of reach may still write the file. It is never reused.
  void Abandon() { abandoned_ = true; }
  // For bytes that must stay in use: puts a new, zeroed file behind the same addresses.
  absl::Status ReplaceFile();

 private:
  friend class HostMemory;

  std::span<char> bytes_;
  std::shared_ptr<char> heap_;
  Fd file_;
  std::optional<Mapping> mapping_;
  bool abandoned_ = false;
};
using HostBytesPtr = std::shared_ptr<HostBytes>;

// The SharedArray that has exactly these bytes, or null.
HostBytesPtr FindSharedArray(std::span<const char> bytes);

// Recycles memory files, since new pages take several times longer to fill. Thread-safe, and its
// bytes may outlive it. All results hold arbitrary values.
class HostMemory : public std::enable_shared_from_this<HostMemory> {
 public:
  // Large bytes are in a file, unless so many are that descriptors might run out.
  absl::StatusOr<HostBytesPtr> Allocate(uint64_t size_bytes);
  absl::StatusOr<HostBytesPtr> AllocateInFile(uint64_t size_bytes);
  absl::StatusOr<HostBytesPtr> CopyOf(const transport::Source& source);
  void FreeIdle();

 private:
  void Recycle(std::unique_ptr<HostBytes> bytes);

  std::mutex mutex_;
  size_t files_in_use_ = 0;
  // Oldest first.
  std::list<std::unique_ptr<HostBytes>> idle_;
  uint64_t idle_bytes_ = 0;
};

// These use several threads for large spans, since one core cannot fill the memory bus.
void CopyBytes(std::span<const char> from, std::span<char> to);
void ZeroBytes(std::span<char> bytes);
// `bytes` has the source's size.
absl::Status CopySource(const transport::Source& source, std::span<char> bytes);

}  // namespace encke::client
