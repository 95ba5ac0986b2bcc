// The broker's buffers, as files that survive a crash. Thread-safe.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/store.h"

namespace encke::transport {

// Accepts any Put under a new name that passes CheckName, if the disk has room. A Put under a
// stored name is ALREADY_EXISTS. A peer's Release does nothing: the owner calls Remove.
class DiskStore : public Store {
 public:
  // Removes what unfinished Puts left.
  static absl::StatusOr<std::unique_ptr<DiskStore>> Open(const std::filesystem::path& folder);

  struct Stored {
    uint64_t size_bytes;
    std::string checksum;
  };
  // Complete and synced buffers only. Neither call touches the disk.
  std::optional<Stored> Find(const std::string& buffer) const;
  std::vector<std::string> List() const;
  void Remove(const std::string& buffer);
};

}  // namespace encke::transport
