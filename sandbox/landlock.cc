#include "sandbox/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "base/status.h"

namespace encke::sandbox {
namespace {

// Debian 12's headers lack these: truncation is from Landlock version 3, and scopes from version 6.
constexpr uint64_t kTruncate = 1 << 14;
constexpr uint64_t kScopeSocketsAndSignals = 0b11;
struct RulesetAttributes {
  uint64_t files = 0;
  uint64_t network = 0;
  uint64_t scopes = 0;
};

constexpr uint64_t kReadRights =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
// No symbolic link, socket or device can be created. Libraries can be loaded, but no program can be
// started, since an unreadable program would hide its process from the supervisor.
constexpr uint64_t kWriteRights =
    LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_WRITE_FILE |
    kTruncate | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |
    LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REFER;
// A rule for anything but a folder may have only these.
constexpr uint64_t kRightsOfFiles = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                                    LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;

absl::Status Allow(const Fd& ruleset, const std::string& path, uint64_t rights) {
  const Fd opened(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat found {};
  if (!opened || fstat(opened.get(), &found) != 0) return absl::OkStatus();
  const landlock_path_beneath_attr rule{S_ISDIR(found.st_mode) ? rights : rights & kRightsOfFiles,
                                        opened.get()};
  if (syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0) {
    return absl::OkStatus();
  }
  return SystemError("Landlock refuses a rule for ", path);
}

}  // namespace

int LandlockVersion() {
  return std::max<int>(
      0, syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION));
}

absl::Status RestrictFiles(const Paths& paths) {
  const int version = LandlockVersion();
  if (version < 2) return absl::OkStatus();
  const RulesetAttributes handled{.files = (version >= 3 ? 2 * kTruncate : kTruncate) - 1,
                                  .scopes = version >= 6 ? kScopeSocketsAndSignals : 0};
  const Fd ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  if (!ruleset) return SystemError("Landlock refuses a ruleset");
  for (const std::string& path : paths.readable) ENCKE_TRY(Allow(ruleset, path, kReadRights));
  for (const std::string& path : paths.writable) {
    ENCKE_TRY(Allow(ruleset, path, kWriteRights & handled.files));
  }
  if (syscall(SYS_landlock_restrict_self, ruleset.get(), 0) != 0) return SystemError("Landlock");
  return absl::OkStatus();
}

}  // namespace encke::sandbox
