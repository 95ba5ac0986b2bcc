#include "base/mounts.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace encke {
namespace {

// These file systems are either local to one host, or always pass locks to their servers.
constexpr absl::string_view kTypesThatShareLocks[] = {
    "ext2",    "ext3",  "ext4",  "xfs",     "btrfs", "zfs",   "f2fs",  "bcachefs", "jfs", "tmpfs",
    "overlay", "ramfs", "ntfs3", "fuseblk", "vfat",  "exfat", "ubifs", "ceph",     "gpfs"};

bool SharesLocks(absl::string_view type, absl::string_view option_list) {
  const std::vector<absl::string_view> options = absl::StrSplit(option_list, ',');
  const auto has = [&](absl::string_view option) {
    return std::ranges::count(options, option) > 0;
  };
  if (type == "nfs" || type == "nfs4") {
    return !has("nolock") && !has("local_lock=all") && !has("local_lock=posix");
  }
  if (type == "cifs" || type == "smb3") return !has("nobrl");
  if (type == "lustre") return has("flock");
  return std::ranges::count(kTypesThatShareLocks, type) > 0;
}

}  // namespace

// A line reads: ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS [TAGS] - TYPE SOURCE ITS_OPTIONS
bool LocksReachAllHosts(absl::string_view mountinfo, const std::filesystem::path& folder) {
  const std::string path = folder.string() + "/";
  size_t longest = 0;
  bool shared = false;
  for (const absl::string_view line : absl::StrSplit(mountinfo, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    std::string point = absl::StrReplaceAll(
        fields[4], {{"\\040", " "}, {"\\011", "\t"}, {"\\012", "\n"}, {"\\134", "\\"}});
    if (point != "/") point += '/';
    // Of two mounts at the same point, the later one hides the earlier.
    if (!absl::StartsWith(path, point) || point.size() < longest) continue;
    longest = point.size();
    shared = SharesLocks(fields[fields.size() - 3], fields.back());
  }
  return shared;
}

}  // namespace encke
