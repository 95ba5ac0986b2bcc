#include "tuplespace/spill_file.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "base/units.h"

namespace encke::tuplespace {
namespace {

constexpr uint64_t kSpillBlockBytes = 4 * kKiB;
constexpr uint64_t kLeftForStoreBytes = 32 * kMiB;

// Punching a hole frees disk space only in whole blocks.
uint64_t InWholeBlocks(uint64_t bytes) {
  return (bytes + kSpillBlockBytes - 1) / kSpillBlockBytes * kSpillBlockBytes;
}

}  // namespace

SpillFile::Extent::Extent(std::shared_ptr<SpillFile> file, uint64_t offset,
                          const std::string& bytes)
    : file_(std::move(file)),
      offset_(offset),
      size_bytes_(bytes.size()),
      checksum_(Checksum(bytes)) {}

SpillFile::Extent::~Extent() {
  if (file_ != nullptr) file_->Free(offset_, InWholeBlocks(size_bytes_));
}

std::string SpillFile::Extent::Read() const {
  std::string bytes(size_bytes_, '\0');
  const absl::Status status = ReadAt(file_->file_.get(), offset_, bytes);
  if (status.ok() && Checksum(bytes) == checksum_) return bytes;
  Log("cannot read back a tuple from the disk of the state folder (",
      status.ok() ? "it fails its checksum" : status.message(), "); check that disk, and restart");
  std::_Exit(EXIT_FAILURE);
}

absl::StatusOr<std::shared_ptr<SpillFile>> SpillFile::Create(const std::filesystem::path& folder) {
  std::string name = folder / "spill-XXXXXX";
  Fd file(mkostemp(name.data(), O_CLOEXEC));
  if (!file || unlink(name.c_str()) != 0) {
    return SystemError("cannot make a file in ", folder.string());
  }
  return std::make_shared<SpillFile>(std::move(file));
}

std::optional<SpillFile::Extent> SpillFile::Write(const std::string& bytes) {
  const uint64_t length_bytes = InWholeBlocks(bytes.size());
  struct statvfs disk {};
  if (fstatvfs(file_.get(), &disk) != 0 ||
      disk.f_bavail * disk.f_frsize < kLeftForStoreBytes + length_bytes) {
    return std::nullopt;
  }
  Extent extent(shared_from_this(), Allocate(length_bytes), bytes);
  if (!WriteAt(file_.get(), extent.offset_, bytes).ok()) return std::nullopt;
  return extent;
}

uint64_t SpillFile::Allocate(uint64_t length_bytes) {
  const std::lock_guard lock(mutex_);
  std::vector<uint64_t>& holes = holes_[length_bytes];
  if (holes.empty()) return std::exchange(end_, end_ + length_bytes);
  const uint64_t offset = holes.back();
  holes.pop_back();
  return offset;
}

// Even if the file system cannot punch holes, the range is reused.
void SpillFile::Free(uint64_t offset, uint64_t length_bytes) {
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(length_bytes));
  const std::lock_guard lock(mutex_);
  holes_[length_bytes].push_back(offset);
}

}  // namespace encke::tuplespace
