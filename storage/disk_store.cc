#include "storage/disk_store.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/disk.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "base/units.h"
#include "storage/buffer_file.h"

namespace encke::storage {
namespace {

namespace fs = std::filesystem;

constexpr char kExtension[] = ".buffer";
// Kept free, so that the tuple store always has room to record the removal of buffers.
constexpr uint64_t kReservedDiskBytes = 64 * kMiB;

absl::Status AlreadyStored() { return absl::AlreadyExistsError("the store has it already"); }

}  // namespace

// Each Put writes its own temporary file, so that a stalled Put does not block a retry.
class DiskStore::Writer : public transport::Incoming {
 public:
  Writer(DiskStore& store, std::string buffer, PendingFile file, uint64_t size_bytes)
      : store_(store), buffer_(std::move(buffer)), file_(std::move(file)), size_bytes_(size_bytes) {
    const std::lock_guard lock(store_.mutex_);
    store_.AddToTotals(buffer_, static_cast<int64_t>(size_bytes_), 1);
  }
  ~Writer() override {
    const std::lock_guard lock(store_.mutex_);
    if (!committed_) store_.AddToTotals(buffer_, -static_cast<int64_t>(size_bytes_), -1);
  }

  transport::Contents contents() const override { return {file_.fd(), size_bytes_}; }

  absl::Status Commit(const std::string& checksum) override {
    ENCKE_ASSIGN(auto finished, BufferFile::Finish(file_.fd(), size_bytes_, checksum));
    std::unique_lock lock(store_.mutex_);
    if (store_.stored_.contains(buffer_)) return AlreadyStored();
    if (!store_.changing_.insert(buffer_).second) {
      return absl::UnavailableError("it is being stored or removed just now; try again");
    }
    lock.unlock();
    absl::Status status = file_.CommitDurably();
    lock.lock();
    store_.changing_.erase(buffer_);
    committed_ = status.ok();
    if (!committed_) return status;
    store_.stored_[buffer_] = std::move(finished);
    store_.damaged_.erase(buffer_);
    return status;
  }

 private:
  DiskStore& store_;
  const std::string buffer_;
  PendingFile file_;
  const uint64_t size_bytes_;
  bool committed_ = false;
};

absl::StatusOr<std::unique_ptr<DiskStore>> DiskStore::Open(const fs::path& folder) {
  ENCKE_TRY(MakePrivateFolder(folder));
  std::unique_ptr<DiskStore> store(new DiskStore(folder));
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.extension() == ".part") unlink(path.c_str());
    if (path.extension() != kExtension) continue;
    if (const auto file = BufferFile::ReadTrailer(path); file.ok()) {
      store->stored_[path.stem()] = *file;
      store->AddToTotals(path.stem(), static_cast<int64_t>((*file)->size_bytes()), 1);
    } else {
      Log("ignoring ", path.string(), ": ", file.status().message());
      if (absl::IsDataLoss(file.status())) store->damaged_[path.stem()] = file.status();
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list " + folder.string());
  // The folder may be new, or hold a name whose sync a crash cut off.
  ENCKE_TRY(SyncFolder(folder));
  ENCKE_TRY(SyncFolder(folder / ".."));
  return store;
}

std::optional<DiskStore::Stored> DiskStore::Find(const std::string& buffer) const {
  const std::lock_guard lock(mutex_);
  const auto found = stored_.find(buffer);
  if (found == stored_.end()) return std::nullopt;
  return Stored{found->second->size_bytes(), found->second->checksum()};
}

std::vector<std::string> DiskStore::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> buffers;
  buffers.reserve(stored_.size());
  for (const auto& [buffer, stored] : stored_) buffers.push_back(buffer);
  return buffers;
}

void DiskStore::Remove(const std::string& buffer) {
  std::unique_lock lock(mutex_);
  // A Put may be replacing a damaged file.
  if (changing_.contains(buffer)) return;
  if (const auto removed = stored_.extract(buffer); !removed.empty()) {
    AddToTotals(buffer, -static_cast<int64_t>(removed.mapped()->size_bytes()), -1);
  } else if (damaged_.erase(buffer) == 0) {
    return;
  }
  changing_.insert(buffer);
  lock.unlock();
  if (unlink(PathOf(buffer).c_str()) != 0) Log(SystemError("cannot remove ", buffer).message());
  lock.lock();
  changing_.erase(buffer);
}

void DiskStore::NoteDamage(const std::string& buffer, const BufferFile* file,
                           const absl::Status& damage) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = stored_.find(buffer);
    // Another reader reported it first, and an intact file may have replaced it since.
    if (found == stored_.end() || found->second.get() != file) return;
    AddToTotals(buffer, -static_cast<int64_t>(file->size_bytes()), -1);
    stored_.erase(found);
    damaged_[buffer] = damage;
  }
  Log("the copy of a buffer in ", PathOf(buffer).string(), " is lost: ", damage.message());
  if (on_damage_) on_damage_(buffer);
}

void DiskStore::AddToTotals(const std::string& buffer, int64_t bytes, int files) {
  const std::string prefix = buffer.substr(0, buffer.find('-') + 1);
  Totals& totals = totals_by_prefix_[prefix];
  totals.bytes += bytes;
  totals.files += files;
  if (totals.files == 0) totals_by_prefix_.erase(prefix);
}

DiskStore::Totals DiskStore::TotalsUnder(const std::string& prefix) const {
  const std::lock_guard lock(mutex_);
  const auto found = totals_by_prefix_.find(prefix);
  return found == totals_by_prefix_.end() ? Totals() : found->second;
}

bool DiskStore::IsNearlyFull() const {
  std::error_code error;
  return fs::space(folder_, error).available < 2 * kReservedDiskBytes || error;
}

absl::StatusOr<std::unique_ptr<transport::Incoming>> DiskStore::BeginPut(const std::string& buffer,
                                                                         uint64_t size_bytes) {
  ENCKE_TRY(CheckName("the buffer", buffer));
  if (Find(buffer)) return AlreadyStored();
  std::error_code error;
  const uint64_t free_bytes = fs::space(folder_, error).available;
  if (error) return absl::ErrnoToStatus(error.value(), "cannot examine " + folder_.string());
  if (free_bytes < kReservedDiskBytes || size_bytes > free_bytes - kReservedDiskBytes) {
    ENCKE_TRY(CheckDiskRoom(folder_));
    return absl::ResourceExhaustedError(
        absl::StrCat("no room for ", FormatBytes(size_bytes), " on the disk of ", folder_.string(),
                     ", where ", FormatBytes(free_bytes), " is free and ",
                     FormatBytes(kReservedDiskBytes), " must stay so"));
  }
  ENCKE_ASSIGN(PendingFile file, PendingFile::Create(PathOf(buffer)));
  if (const int number = posix_fallocate(file.fd(), 0, BufferFile::FileBytes(size_bytes));
      number != 0) {
    return absl::ErrnoToStatus(number, "cannot reserve space in " + folder_.string());
  }
  return std::make_unique<Writer>(*this, buffer, std::move(file), size_bytes);
}

absl::StatusOr<std::unique_ptr<transport::Outgoing>> DiskStore::BeginGet(
    const std::string& buffer) {
  std::unique_lock lock(mutex_);
  if (const auto damaged = damaged_.find(buffer); damaged != damaged_.end()) return damaged->second;
  const auto found = stored_.find(buffer);
  if (found == stored_.end()) {
    return absl::NotFoundError("the store does not have it; it may have expired");
  }
  const std::shared_ptr<BufferFile> file = found->second;
  lock.unlock();
  Fd opened(open(PathOf(buffer).c_str(), O_RDONLY | O_CLOEXEC));
  if (!opened) return SystemError("cannot open ", PathOf(buffer).string());
  return file->Read(std::move(opened),
                    std::bind_front(&DiskStore::NoteDamage, this, buffer, file.get()));
}

fs::path DiskStore::PathOf(const std::string& buffer) const {
  return folder_ / (buffer + kExtension);
}

}  // namespace encke::storage
