#include "base/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"

namespace encke {
namespace {

// The lock file is never removed, or two processes could each lock a different file of that name.
constexpr char kLockFile[] = "lock";
constexpr char kHolderFile[] = "holder";
constexpr char kHolderFormat[] = "encke-holder 1";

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

// The content of the holder file: one line that names the format, and then one for each field.
struct Holder {
  std::string host;
  pid_t process = 0;
  // A digest of /etc/machine-id, which tells apart two hosts with the same name.
  std::string machine_id;
  // The boot id and the device number. Processes for which these are equal see each other's locks.
  std::string mount;
  bool shares_locks = false;

  std::string Format() const {
    return absl::StrCat(kHolderFormat, "\n", host, "\n", process, "\n", machine_id, "\n", mount,
                        "\n", shares_locks ? "shared-locks" : "local-locks", "\n");
  }
  std::string Describe() const {
    return absl::StrCat("process ", process, " on ", Printable(host));
  }
};

std::optional<Holder> ReadHolder(const std::filesystem::path& folder) {
  const std::vector<std::string> lines =
      absl::StrSplit(ReadFile(folder / kHolderFile, 4 * kKiB).value_or(""), '\n');
  pid_t process = 0;
  if (lines.size() != 7 || lines[0] != kHolderFormat || !absl::SimpleAtoi(lines[2], &process) ||
      process <= 0) {
    return std::nullopt;
  }
  return Holder{lines[1], process, lines[3], lines[4], lines[5] == "shared-locks"};
}

Holder ThisProcess(const std::filesystem::path& path, const Fd& folder, bool has_locks) {
  struct stat attributes {};
  fstat(folder.get(), &attributes);
  const std::string boot = ReadFile("/proc/sys/kernel/random/boot_id", kKiB).value_or(RandomId());
  const std::string mounts = ReadFile("/proc/self/mountinfo", 64 * kMiB).value_or("");
  std::error_code error;
  return {.host = HostName(),
          .process = getpid(),
          .machine_id = Digest(ReadFile("/etc/machine-id", kKiB).value_or("")),
          .mount = absl::StrCat(absl::StripAsciiWhitespace(boot), " ", attributes.st_dev),
          .shares_locks =
              has_locks && LocksReachAllHosts(mounts, std::filesystem::canonical(path, error))};
}

// Whether the process in the holder file is known to have ended. `self` has just got the locks.
bool HasEnded(const std::optional<Holder>& holder, const Holder& self) {
  // A crash, or a full disk, has cut the file short.
  if (!holder) return self.shares_locks;
  if (holder->mount == self.mount || (holder->shares_locks && self.shares_locks)) return true;
  if (holder->host != self.host || holder->machine_id != self.machine_id) return false;
  // This host has rebooted since the file was written, or has mounted the folder a second time.
  const auto boot = [](const Holder& of) { return of.mount.substr(0, of.mount.find(' ')); };
  return boot(*holder) != boot(self) || (kill(holder->process, 0) != 0 && errno == ESRCH);
}

absl::Status InUse(const std::filesystem::path& path) {
  const std::optional<Holder> holder = ReadHolder(path);
  return absl::FailedPreconditionError(absl::StrCat("another process is using ", path.string(),
                                                    holder ? " (" + holder->Describe() + ")" : "",
                                                    "; stop it, or give this one its own --state"));
}

absl::Status MayBeInUse(const std::filesystem::path& path, const std::optional<Holder>& holder) {
  return absl::FailedPreconditionError(absl::StrCat(
      "another process is using ", path.string(), holder ? " (" + holder->Describe() + ")" : "",
      ", or did not end cleanly, and locks on this file system cannot tell which; give this one "
      "its own --state, or, if that process has ended, remove ",
      (path / kHolderFile).string()));
}

// Returns whether the file system has locks at all.
absl::StatusOr<bool> LockFile(const std::filesystem::path& path, const Fd& file) {
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.get(), F_OFD_SETLK, &whole) == 0) return true;
  if (errno == EAGAIN || errno == EACCES) return InUse(path);
  if (errno == ENOLCK || errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL) return false;
  return SystemError("cannot lock ", (path / kLockFile).string());
}

// O_EXCL is atomic on NFS from version 3, even where locks do not work.
absl::Status WriteHolder(const std::filesystem::path& path, const Fd& folder, const Holder& self) {
  const auto create = [&] {
    return openat(folder.get(), kHolderFile, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  };
  int created = create();
  if (created < 0 && errno == EEXIST) {
    const std::optional<Holder> holder = ReadHolder(path);
    if (!HasEnded(holder, self)) return MayBeInUse(path, holder);
    unlinkat(folder.get(), kHolderFile, 0);
    created = create();
  }
  const Fd file(created);
  if (!file && errno == EEXIST) return InUse(path);
  absl::Status status = file ? WriteAt(file.get(), 0, self.Format()) : SystemError("cannot create");
  // Other hosts see nothing that has not been sent to the server.
  if (status.ok() && fsync(file.get()) != 0) status = SystemError("cannot sync");
  // A daemon must be able to start on a full disk, if only to delete what is on it.
  if (status.ok() || (self.shares_locks && absl::IsResourceExhausted(status))) {
    return absl::OkStatus();
  }
  if (file) unlinkat(folder.get(), kHolderFile, 0);
  return Annotate(status, (path / kHolderFile).string());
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

absl::StatusOr<FolderLock> FolderLock::Acquire(const std::filesystem::path& path) {
  ENCKE_TRY(MakePrivateFolder(path));
  Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return SystemError("cannot open ", path.string());
  const bool has_flock = flock(folder.get(), LOCK_EX | LOCK_NB) == 0;
  if (!has_flock && errno == EWOULDBLOCK) return InUse(path);

  Fd file(openat(folder.get(), kLockFile, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) return SystemError("cannot open ", (path / kLockFile).string());
  ENCKE_ASSIGN(const bool has_locks, LockFile(path, file));
  Holder self = ThisProcess(path, folder, has_locks);
  // With no lock of either kind, even a process on this mount may still be running.
  if (!has_flock && !has_locks) absl::StrAppend(&self.mount, " ", RandomId());
  ENCKE_TRY(WriteHolder(path, folder, self));
  return FolderLock(std::move(folder), std::move(file));
}

FolderLock::~FolderLock() {
  if (folder_) unlinkat(folder_.get(), kHolderFile, 0);
}

}  // namespace encke
