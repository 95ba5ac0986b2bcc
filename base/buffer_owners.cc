#include "base/buffer_owners.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status.h"
#include "base/units.h"

namespace encke {
namespace {

// After this line come the pool's id, a line "BUFFER POOL" for each foreign buffer, and "end".
constexpr absl::string_view kOwnersFormat = "encke-owners 1\n";
constexpr char kUnknownPool[] = "unknown";

}  // namespace

BufferOwners::BufferOwners(std::filesystem::path file)
    : file_(std::move(file)), pool_(kUnknownPool) {
  const std::string text = ReadFile(file_, kGiB).value_or("");
  absl::string_view rest = text;
  if (!absl::ConsumePrefix(&rest, kOwnersFormat) || !absl::ConsumeSuffix(&rest, "\nend\n")) return;
  const std::vector<std::string> lines = absl::StrSplit(rest, '\n');
  pool_ = lines[0];
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::pair<std::string, std::string> entry = absl::StrSplit(lines[i], ' ');
    other_pools_.insert(entry);
  }
}

absl::Status BufferOwners::Join(const std::vector<std::string>& pool_ids,
                                absl::FunctionRef<std::vector<std::string>()> list) {
  const std::string pool = pool_ids.empty() ? kUnknownPool : pool_ids.front();
  const std::lock_guard lock(mutex_);
  joined_ = pool == pool_;
  if (joined_) return absl::OkStatus();
  std::map<std::string, std::string> other_pools;
  std::string text = absl::StrCat(kOwnersFormat, pool, "\n");
  for (const std::string& buffer : list()) {
    const auto known = other_pools_.find(buffer);
    const std::string& owner = known == other_pools_.end() ? pool_ : known->second;
    if (std::ranges::count(pool_ids, owner) > 0) continue;
    other_pools[buffer] = owner;
    absl::StrAppend(&text, buffer, " ", owner, "\n");
  }
  ENCKE_TRY(WriteFileDurably(file_, text + "end\n"));
  joined_ = true;
  pool_ = pool;
  other_pools_ = std::move(other_pools);
  return absl::OkStatus();
}

bool BufferOwners::IsForeign(const std::string& buffer) const {
  const std::lock_guard lock(mutex_);
  return !joined_ || other_pools_.contains(buffer);
}

bool BufferOwners::IsKnownForeign(const std::string& buffer) const {
  const std::lock_guard lock(mutex_);
  const auto found = other_pools_.find(buffer);
  return found != other_pools_.end() && found->second != kUnknownPool;
}

}  // namespace encke
