#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"

namespace encke {

namespace fs = std::filesystem;

absl::StatusOr<std::string> ReadFile(const fs::path& path, uint64_t max_bytes) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return SystemError("cannot open ", path.string());
  std::string content;
  std::array<char, 65536> block;
  while (true) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count == 0) return content;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("cannot read ", path.string());
    content.append(block.data(), count);
    if (content.size() > max_bytes) {
      return Invalid(path.string(), " is larger than the limit of ", FormatBytes(max_bytes));
    }
  }
}

absl::StatusOr<PendingFile> PendingFile::Create(fs::path path, mode_t mode) {
  fs::path temporary = path.parent_path() / absl::StrCat(".encke-", RandomId(), ".part");
  Fd fd(open(temporary.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!fd) return SystemError("cannot create ", path.string());
  return PendingFile(std::move(path), std::move(temporary), std::move(fd));
}

PendingFile::PendingFile(fs::path path, fs::path temporary, Fd fd)
    : path_(std::move(path)), temporary_(std::move(temporary)), fd_(std::move(fd)) {}

PendingFile::~PendingFile() {
  if (fd_ && !temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status PendingFile::Commit() {
  // A network file system may report a full disk only when a descriptor is closed.
  if (const int copy = fcntl(fd(), F_DUPFD_CLOEXEC, 0); copy >= 0 && close(copy) != 0) {
    return SystemError("cannot write ", path_.string());
  }
  if (rename(temporary_.c_str(), path_.c_str()) != 0) {
    return SystemError("cannot write ", path_.string());
  }
  temporary_.clear();
  return absl::OkStatus();
}

absl::Status PendingFile::CommitDurably() {
  if (fsync(fd()) != 0) return SystemError("cannot sync ", path_.string());
  ENCKE_TRY(Commit());
  return SyncFolder(path_.parent_path() / ".");
}

absl::Status WriteFile(const fs::path& path, absl::string_view content) {
  ENCKE_ASSIGN(PendingFile file, PendingFile::Create(path));
  ENCKE_TRY(Annotate(WriteAt(file.fd(), 0, {content.data(), content.size()}), path.string()));
  return file.Commit();
}

absl::Status WriteFileDurably(const fs::path& path, absl::string_view content, mode_t mode) {
  ENCKE_ASSIGN(PendingFile file, PendingFile::Create(path, mode));
  ENCKE_TRY(Annotate(WriteAt(file.fd(), 0, {content.data(), content.size()}), path.string()));
  return file.CommitDurably();
}

absl::Status SyncFolder(const fs::path& path) {
  const Fd folder(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!folder || fsync(folder.get()) != 0) return SystemError("cannot sync ", path.string());
  return absl::OkStatus();
}

absl::Status MakePrivateFolder(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make the folder " + path.string());
  return absl::OkStatus();
}

absl::StatusOr<TemporaryFolder> TemporaryFolder::Create(const fs::path& parent) {
  std::string name = parent / "encke-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    return SystemError("cannot make a folder in ", parent.string());
  }
  return TemporaryFolder(name);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

}  // namespace encke
