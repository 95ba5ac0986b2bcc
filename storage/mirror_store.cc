#include "storage/mirror_store.h"

namespace encke::storage {
namespace {

constexpr std::string_view kVaultPrefix = "mirror:";
// Long enough to put the rest of a job's buffers, and then name them all.
constexpr absl::Duration kOrphanLife = absl::Hours(1);

}  // namespace

std::string MirrorName(const std::string& buffer) { return std::string(kVaultPrefix) + buffer; }

absl::StatusOr<std::unique_ptr<transport::Incoming>> MirrorStore::BeginPut(
    const std::string& buffer, uint64_t size_bytes) {
  if (!buffer.starts_with(kVaultPrefix)) return others_.BeginPut(buffer, size_bytes);
  return copies_.BeginPut(buffer.substr(kVaultPrefix.size()), size_bytes);
}

absl::StatusOr<std::unique_ptr<transport::Outgoing>> MirrorStore::BeginGet(
    const std::string& buffer) {
  if (!buffer.starts_with(kVaultPrefix)) return others_.BeginGet(buffer);
  return copies_.BeginGet(buffer.substr(kVaultPrefix.size()));
}

void MirrorStore::Release(const std::string& buffer) {
  if (!buffer.starts_with(kVaultPrefix)) return others_.Release(buffer);
  copies_.Remove(buffer.substr(kVaultPrefix.size()));
}

std::vector<std::string> Orphans::Sweep(const std::vector<std::string>& unnamed, absl::Time now) {
  std::vector<std::string> overdue;
  const std::map<std::string, absl::Time> before = std::exchange(since_, {});
  for (const std::string& buffer : unnamed) {
    const auto known = before.find(buffer);
    const absl::Time since = since_[buffer] = known == before.end() ? now : known->second;
    if (since + kOrphanLife <= now) overdue.push_back(buffer);
  }
  return overdue;
}

}  // namespace encke::storage
