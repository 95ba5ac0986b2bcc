// A file that only holds disk space, so that a store can still commit once others have filled its
// disk. Without that, a broker could not start, record a running job's result, or delete anything.
#pragma once

#include <cstdint>
#include <filesystem>

namespace encke::tuplespace {

// For one thread at a time.
class DiskReserve {
 public:
  // It takes over the file if there is one, and writes nothing yet.
  explicit DiskReserve(std::filesystem::path file);

  // Grows it to its full size, if the disk has that much to spare.
  void Refill();
  // Gives a part back to the disk. False if nothing was left.
  bool Release();

 private:
  const std::filesystem::path file_;
  uint64_t size_bytes_ = 0;
  bool complete_ = false;
};

}  // namespace encke::tuplespace
