#include "storage/buffer_file.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/ids.h"
#include "base/status.h"
#include "transport/checksum.h"

namespace encke::storage {
namespace {

using transport::ChecksumOfBlocks;
using transport::kBlockBytes;

constexpr int kFileVersion = 2;
constexpr size_t kChecksumDigits = 32;
constexpr size_t kSizeDigits = 16;
constexpr size_t kTrailerBytes = 64;

std::string Trailer(const std::string& checksum, uint64_t size_bytes, int version) {
  return absl::StrFormat("%s%016x encke-buffer %d\n", checksum, size_bytes, version);
}

uint64_t BlocksIn(uint64_t size_bytes) { return (size_bytes + kBlockBytes - 1) / kBlockBytes; }

uint64_t TableBytes(uint64_t size_bytes, int version) {
  return version == 1 ? 0 : BlocksIn(size_bytes) * sizeof(uint64_t);
}

std::span<char> BytesOfTable(std::vector<uint64_t>& checksums) {
  return {reinterpret_cast<char*>(checksums.data()), checksums.size() * sizeof(uint64_t)};
}

}  // namespace

// For one thread at a time.
class BufferFile::Reader final : public transport::Outgoing, private transport::FileVerifier {
 public:
  Reader(std::shared_ptr<BufferFile> file, Fd fd,
         std::function<void(const absl::Status&)> on_damage)
      : file_(std::move(file)), fd_(std::move(fd)), on_damage_(std::move(on_damage)) {}

  transport::Contents contents() const override { return {fd_.get(), file_->size_bytes_}; }
  std::string checksum() const override { return file_->checksum_; }

  transport::Source Part(uint64_t offset, uint64_t size_bytes) override {
    whole_ = size_bytes == file_->size_bytes_;
    return transport::FileRange{fd_.get(), offset, size_bytes, this};
  }

 private:
  absl::Status ReadVerified(uint64_t offset, std::span<char> bytes) override {
    ENCKE_TRY(damage_);
    if (checksums_.empty()) ENCKE_TRY(LoadChecksums());
    // A range of a version 1 file can only be verified by reading the whole file first. A whole
    // read needs no such pass: its last block fails if the file turns out to be damaged.
    for (uint64_t block = 0; !whole_ && unknown_count_ > 0; ++block) {
      if (unknown_[block]) ENCKE_TRY(Stage(block));
    }
    while (!bytes.empty()) {
      const uint64_t block = offset / kBlockBytes;
      const uint64_t skipped_bytes = offset % kBlockBytes;
      const uint64_t count = std::min(bytes.size(), BytesIn(block) - skipped_bytes);
      if (count == BytesIn(block)) {
        ENCKE_TRY(ReadBlock(block, bytes.first(count)));
      } else {
        ENCKE_TRY(Stage(block));
        std::copy_n(&staging_[skipped_bytes], count, bytes.begin());
      }
      offset += count;
      bytes = bytes.subspan(count);
    }
    return absl::OkStatus();
  }

  absl::Status LoadChecksums() {
    const uint64_t blocks = BlocksIn(file_->size_bytes_);
    if (file_->version_ == 1) {
      const std::lock_guard lock(file_->mutex_);
      checksums_ = file_->verified_checksums_;
      unknown_count_ = blocks - checksums_.size();
      unknown_.assign(unknown_count_, true);
      checksums_.resize(blocks);
      return absl::OkStatus();
    }
    std::vector<uint64_t> table(blocks);
    ENCKE_TRY(ReadRaw(file_->size_bytes_, BytesOfTable(table)));
    for (uint64_t& checksum : table) checksum = le64toh(checksum);
    if (ChecksumOfBlocks(table) != file_->checksum_) return Damaged("its checksums disagree");
    checksums_ = std::move(table);
    return absl::OkStatus();
  }

  // Caches one block, since the chunks of an unaligned range need each block twice.
  absl::Status Stage(uint64_t block) {
    if (staged_ == block) return absl::OkStatus();
    staged_.reset();
    staging_.resize(BytesIn(block));
    ENCKE_TRY(ReadBlock(block, staging_));
    staged_ = block;
    return absl::OkStatus();
  }

  absl::Status ReadBlock(uint64_t block, std::span<char> bytes) {
    ENCKE_TRY(ReadRaw(block * kBlockBytes, bytes));
    const uint64_t checksum = Checksum(bytes);
    if (unknown_count_ > 0 && unknown_[block]) return RecordChecksum(block, checksum);
    if (checksum == checksums_[block]) return absl::OkStatus();
    return Damaged(absl::StrCat("the block at byte ", block * kBlockBytes, " fails its checksum"));
  }

  absl::Status RecordChecksum(uint64_t block, uint64_t checksum) {
    checksums_[block] = checksum;
    unknown_[block] = false;
    if (--unknown_count_ > 0) return absl::OkStatus();
    if (ChecksumOfBlocks(checksums_) != file_->checksum_) return Damaged("it fails its checksum");
    const std::lock_guard lock(file_->mutex_);
    file_->verified_checksums_ = checksums_;
    return absl::OkStatus();
  }

  absl::Status ReadRaw(uint64_t offset, std::span<char> bytes) {
    absl::Status status = ReadAt(fd_.get(), offset, bytes);
    if (status.ok()) return status;
    if (absl::IsDataLoss(status)) return Damaged(status.message());
    // DATA_LOSS makes the caller try another copy. The file is not marked as damaged, since the
    // error may be transient, as on a network file system.
    return absl::DataLossError(
        absl::StrCat("its file is damaged or its disk has failed (", status.message(), ")"));
  }

  absl::Status Damaged(absl::string_view cause) {
    damage_ = absl::DataLossError(absl::StrCat("its file is damaged (", cause, ")"));
    on_damage_(damage_);
    return damage_;
  }

  uint64_t BytesIn(uint64_t block) const {
    return std::min(kBlockBytes, file_->size_bytes_ - block * kBlockBytes);
  }

  const std::shared_ptr<BufferFile> file_;
  const Fd fd_;
  const std::function<void(const absl::Status&)> on_damage_;
  bool whole_ = false;
  absl::Status damage_;
  // By block. In version 1, each is unknown until its block has been read.
  std::vector<uint64_t> checksums_;
  std::vector<bool> unknown_;
  uint64_t unknown_count_ = 0;
  std::string staging_;
  std::optional<uint64_t> staged_;
};

uint64_t BufferFile::FileBytes(uint64_t size_bytes) {
  return size_bytes + TableBytes(size_bytes, kFileVersion) + kTrailerBytes;
}

absl::StatusOr<std::shared_ptr<BufferFile>> BufferFile::Finish(int fd, uint64_t size_bytes,
                                                               const std::string& checksum) {
  std::vector<uint64_t> table;
  table.reserve(BlocksIn(size_bytes));
  std::string block;
  for (uint64_t offset = 0; offset < size_bytes; offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes, size_bytes - offset));
    ENCKE_TRY(ReadAt(fd, offset, block));
    table.push_back(Checksum(block));
  }
  if (ChecksumOfBlocks(table) != checksum) {
    return absl::DataLossError("it was damaged before it reached the disk");
  }
  for (uint64_t& one : table) one = htole64(one);
  const std::span<const char> table_bytes = BytesOfTable(table);
  std::string end(table_bytes.begin(), table_bytes.end());
  end += Trailer(checksum, size_bytes, kFileVersion);
  ENCKE_TRY(WriteAt(fd, size_bytes, end));
  return std::make_shared<BufferFile>(kFileVersion, size_bytes, checksum);
}

absl::StatusOr<std::shared_ptr<BufferFile>> BufferFile::ReadTrailer(
    const std::filesystem::path& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat found {};
  if (!file || fstat(file.get(), &found) != 0) return SystemError("cannot open it");
  const auto unknown = [] {
    return absl::DataLossError("its file is damaged, cut short or from a newer release");
  };
  if (static_cast<uint64_t>(found.st_size) < kTrailerBytes) return unknown();
  const uint64_t trailer_offset = found.st_size - kTrailerBytes;
  std::string trailer(kTrailerBytes, '\0');
  ENCKE_TRY(ReadAt(file.get(), trailer_offset, trailer));
  const std::string checksum = trailer.substr(0, kChecksumDigits);
  uint64_t size_bytes = 0;
  if (!absl::SimpleHexAtoi(trailer.substr(kChecksumDigits, kSizeDigits), &size_bytes) ||
      size_bytes > trailer_offset) {
    return unknown();
  }
  // Check an empty buffer's checksum here, since it has no block whose read would do so.
  if (size_bytes == 0 && checksum != transport::ChecksumOf({})) return unknown();
  for (int version = 1; version <= kFileVersion; ++version) {
    if (trailer == Trailer(checksum, size_bytes, version) &&
        trailer_offset == size_bytes + TableBytes(size_bytes, version)) {
      return std::make_shared<BufferFile>(version, size_bytes, checksum);
    }
  }
  return unknown();
}

std::unique_ptr<transport::Outgoing> BufferFile::Read(
    Fd file, std::function<void(const absl::Status&)> on_damage) {
  return std::make_unique<Reader>(shared_from_this(), std::move(file), std::move(on_damage));
}

}  // namespace encke::storage
