// A file that only holds disk space, so that a store can still commit once others have filled its
// disk. Without that, a broker could not start, record a running job's result, or delete anything.
#pragma once

#include <cstdint>
#include <filesystem>

namespace encke::tuplespace {

// For one thread at a time.
class DiskReserve {
 public:
  // Adopts the file if it exists, and writes nothing yet.
  explicit DiskReserve(std::filesystem::path file);

  // Grows the file to its full size, if the disk has that much to spare.
  void Refill();
  // Shrinks the file by one step. Returns false if nothing was left to release.
  bool Release();

 private:
  const std::filesystem::path file_;
  uint64_t size_bytes_ = 0;
  bool complete_ = false;
};

}  // namespace encke::tuplespace
