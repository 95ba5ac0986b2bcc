#include "executor/build_cache.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include "base/files.h"
#include "base/ids.h"
#include "base/status.h"

namespace encke::executor {
namespace {

namespace fs = std::filesystem;

// Increase this when the entry header, or what a backend exports, changes.
constexpr int kFormatVersion = 2;

// An entry is this line and then the binary. Naming the key catches a file in the wrong place.
std::string EntryHeader(const std::string& key, absl::string_view binary) {
  return absl::StrCat("encke-build ", kFormatVersion, " ", key, " ", Digest(binary), "\n");
}

struct FolderItem {
  fs::path path;
  fs::file_time_type used;
  uint64_t size_bytes;
};

// Most recently used first. Leaves out what another process removes meanwhile.
std::vector<FolderItem> ListByUse(const fs::path& folder) {
  std::vector<FolderItem> items;
  std::error_code error;
  for (fs::directory_iterator item(folder, error), end; item != end; item.increment(error)) {
    const fs::file_time_type used = item->last_write_time(error);
    if (error) continue;
    const uint64_t size_bytes = item->file_size(error);
    items.push_back({item->path(), used, error ? 0 : size_bytes});
  }
  std::ranges::sort(items, std::greater(), &FolderItem::used);
  return items;
}

void MarkUsed(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

}  // namespace

std::string BuildCache::Key(const v1::Program& program, const std::string& identity) {
  return Digest(absl::StrCat(kFormatVersion, " ", Digest(identity), program.SerializeAsString()));
}

std::optional<std::string> BuildCache::Find(const std::string& key) const {
  const absl::StatusOr<std::string> entry = ReadFile(entries_ / key, max_bytes_);
  if (!entry.ok()) return std::nullopt;
  const size_t newline = entry->find('\n');
  if (newline == std::string::npos) return std::nullopt;
  std::string binary = entry->substr(newline + 1);
  if (!entry->starts_with(EntryHeader(key, binary))) return std::nullopt;
  MarkUsed(entries_ / key);
  return binary;
}

absl::Status BuildCache::Store(const std::string& key, const std::string& binary) const {
  const std::string entry = EntryHeader(key, binary) + binary;
  if (entry.size() > max_bytes_) {
    return Invalid("the binary is larger than the cache's ", FormatBytes(max_bytes_));
  }
  ENCKE_TRY(MakePrivateFolder(entries_));
  ENCKE_TRY(WriteFile(entries_ / key, entry));
  // A write's timestamp is coarser than the one that Find sets, which would spoil the LRU order.
  MarkUsed(entries_ / key);
  Trim();
  return absl::OkStatus();
}

void BuildCache::Trim() const {
  std::error_code ignored;
  uint64_t total_bytes = 0;
  for (const FolderItem& item : ListByUse(entries_)) {
    total_bytes += item.size_bytes;
    if (total_bytes > max_bytes_) fs::remove(item.path, ignored);
  }
  const auto abandoned = fs::file_time_type::clock::now() - std::chrono::hours(24);
  for (const FolderItem& item : ListByUse(scratch_)) {
    if (item.used < abandoned) fs::remove_all(item.path, ignored);
  }
}

}  // namespace encke::executor
