// A folder of buffers, one file each, that survive a crash. Thread-safe.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/store.h"

namespace encke::storage {

class BufferFile;

// Accepts any Put under a new name that passes CheckName, if the disk has room. A Put under a
// stored name is ALREADY_EXISTS. A peer's Release does nothing: the owner calls Remove.
//
// Once a read has found a file damaged, its buffer no longer counts as stored, and a Get of it is
// DATA_LOSS. The file stays until a Put replaces it or the owner removes it.
class DiskStore : public transport::Store {
 public:
  // Also removes the files that unfinished Puts left behind.
  static absl::StatusOr<std::unique_ptr<DiskStore>> Open(const std::filesystem::path& folder);

  struct Stored {
    uint64_t size_bytes;
    std::string checksum;
  };
  // Find and List see only complete, synced buffers. Neither touches the disk.
  std::optional<Stored> Find(const std::string& buffer) const;
  std::vector<std::string> List() const;
  void Remove(const std::string& buffer);
  struct Totals {
    uint64_t bytes = 0;
    uint64_t files = 0;
  };
  // Counts the stored and incoming buffers whose names, through their first dash, are `prefix`.
  Totals TotalsUnder(const std::string& prefix) const;
  bool IsNearlyFull() const;
  // `callback` runs once for each damaged file, on the reader's thread with no lock held. Set it
  // before the first Get.
  void OnDamage(std::function<void(const std::string& buffer)> callback) {
    on_damage_ = std::move(callback);
  }

  absl::StatusOr<std::unique_ptr<transport::Incoming>> BeginPut(const std::string& buffer,
                                                                uint64_t size_bytes) override;
  absl::StatusOr<std::unique_ptr<transport::Outgoing>> BeginGet(const std::string& buffer) override;
  void Release(const std::string& /*buffer*/) override {}

 private:
  class Writer;

  explicit DiskStore(std::filesystem::path folder) : folder_(std::move(folder)) {}
  std::filesystem::path PathOf(const std::string& buffer) const;
  void NoteDamage(const std::string& buffer, const BufferFile* file, const absl::Status& damage);
  // Needs the mutex held.
  void AddToTotals(const std::string& buffer, int64_t bytes, int files);

  const std::filesystem::path folder_;
  std::function<void(const std::string&)> on_damage_;
  // Never held during disk I/O.
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<BufferFile>> stored_;
  // The buffers whose files are damaged, and what is wrong with each.
  std::map<std::string, absl::Status> damaged_;
  // Names whose file is being committed or removed.
  std::set<std::string> changing_;
  std::map<std::string, Totals> totals_by_prefix_;
};

}  // namespace encke::storage
