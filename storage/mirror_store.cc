#include "storage/mirror_store.h"

namespace encke::storage {
namespace {

constexpr std::string_view kMirrorPrefix = "mirror:";
// Long enough to put the rest of a job's buffers, and then write the tuple that refers to them.
constexpr absl::Duration kOrphanGracePeriod = absl::Hours(1);

}  // namespace

std::string MirrorName(const std::string& buffer) { return std::string(kMirrorPrefix) + buffer; }

absl::StatusOr<std::unique_ptr<transport::Incoming>> MirrorStore::BeginPut(
    const std::string& buffer, uint64_t size_bytes) {
  if (!buffer.starts_with(kMirrorPrefix)) return others_.BeginPut(buffer, size_bytes);
  return copies_.BeginPut(buffer.substr(kMirrorPrefix.size()), size_bytes);
}

absl::StatusOr<std::unique_ptr<transport::Outgoing>> MirrorStore::BeginGet(
    const std::string& buffer) {
  if (!buffer.starts_with(kMirrorPrefix)) return others_.BeginGet(buffer);
  return copies_.BeginGet(buffer.substr(kMirrorPrefix.size()));
}

void MirrorStore::Release(const std::string& buffer) {
  if (!buffer.starts_with(kMirrorPrefix)) return others_.Release(buffer);
  copies_.Remove(buffer.substr(kMirrorPrefix.size()));
}

std::vector<std::string> OrphanTracker::Sweep(const std::vector<std::string>& unreferenced,
                                              absl::Time now) {
  std::vector<std::string> overdue;
  const std::map<std::string, absl::Time> before = std::exchange(first_seen_, {});
  for (const std::string& buffer : unreferenced) {
    const auto known = before.find(buffer);
    const absl::Time since = first_seen_[buffer] = known == before.end() ? now : known->second;
    if (since + kOrphanGracePeriod <= now) overdue.push_back(buffer);
  }
  return overdue;
}

}  // namespace encke::storage
