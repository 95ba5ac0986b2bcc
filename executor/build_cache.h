// The on-disk cache of compiled programs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/units.h"
#include "encke/v1/kernel.pb.h"

namespace encke::executor {

// Any number of processes may share a folder without locks: entries appear by rename, and one that
// vanishes or is damaged is only a miss.
class BuildCache {
 public:
  static constexpr uint64_t kDefaultMaxBytes = 512 * kMiB;

  explicit BuildCache(const std::filesystem::path& folder, uint64_t max_bytes = kDefaultMaxBytes)
      : entries_(folder / "builds"), scratch_(folder / "scratch"), max_bytes_(max_bytes) {}

  // A hash of every source file, the options, the entry point, and Backend::Identity.
  static std::string Key(const v1::Program& program, const std::string& identity);

  std::optional<std::string> Find(const std::string& key) const;

  // Also evicts the least recently used entries, to stay within the size limit.
  absl::Status Store(const std::string& key, const std::string& binary) const;

  // For compilers' temporary folders. Those that a killed process left are removed after a day.
  const std::filesystem::path& scratch() const { return scratch_; }

 private:
  void Trim() const;

  std::filesystem::path entries_;
  std::filesystem::path scratch_;
  uint64_t max_bytes_;
};

}  // namespace encke::executor
