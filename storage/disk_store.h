// The broker's buffers, as files that survive a crash. Thread-safe.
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
  struct Totals {
    uint64_t bytes = 0;
    uint64_t files = 0;
  };
  // Of the buffers, whole or on their way in, whose names are this up to their first dash.
  Totals TotalsUnder(const std::string& prefix) const;
  // Whether the disk has room for little more.
  bool IsNearlyFull() const;
  // Called once for each damaged file, on the thread that read it and with no lock held. Set it
  // before the first Get.
  void OnDamage(std::function<void(const std::string& buffer)> callback) {
    on_damage_ = std::move(callback);
  }

  absl::StatusOr<std::unique_ptr<transport::Incoming>> BeginPut(const std::string& buffer,
                                                                uint64_t size_bytes) override;
  absl::StatusOr<std::unique_ptr<transport::Outgoing>> BeginGet(const std::string& buffer) override;
  void Release(const std::string& /*buffer*/) override {}

 private:
  class Writing;

  explicit DiskStore(std::filesystem::path folder) : folder_(std::move(folder)) {}
  std::filesystem::path PathOf(const std::string& buffer) const;
  void NoteDamage(const std::string& buffer, const BufferFile* file, const absl::Status& damage);
  // Needs the mutex held.
  void Tally(const std::string& buffer, int64_t bytes, int files);

  const std::filesystem::path folder_;
  std::function<void(const std::string&)> on_damage_;
  // Never held while the disk works.
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<BufferFile>> stored_;
  // Names that have a file and are not stored, with what is wrong with the file.
  std::map<std::string, absl::Status> damaged_;
  // Names whose file is being committed or removed.
  std::set<std::string> changing_;
  std::map<std::string, Totals> totals_by_prefix_;
};

}  // namespace encke::storage
