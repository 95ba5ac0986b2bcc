#include "client/files/backup_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/ids.h"
#include "base/status.h"
#include "transport/checksum.h"

namespace encke::client {
namespace {

constexpr absl::string_view kBackupMagic = "encke-backup ";
constexpr uint64_t kBackupVersion = 1;
constexpr uint64_t kMaxFrameBytes = 64 * kMiB;

// A frame's size and its checksum.
using FrameHeader = std::array<uint64_t, 2>;
static_assert(std::endian::native == std::endian::little);

std::string FirstLine() { return absl::StrCat(kBackupMagic, kBackupVersion, "\n"); }

}  // namespace

absl::StatusOr<BackupWriter> BackupWriter::Create(const std::filesystem::path& path) {
  if (std::error_code error;
      std::filesystem::exists(path, error) && !std::filesystem::is_regular_file(path, error)) {
    return Invalid("cannot write '", path.string(), "': a backup needs the name of a file");
  }
  // Only the owner may read a backup, since it holds every user's sources and data.
  ENCKE_ASSIGN(PendingFile file, PendingFile::Create(path, kOwnerOnly));
  BackupWriter writer(std::move(file));
  ENCKE_TRY(writer.Append(FirstLine()));
  return writer;
}

absl::Status BackupWriter::Append(absl::string_view bytes) {
  return WriteAt(file_.fd(), std::exchange(size_bytes_, size_bytes_ + bytes.size()), bytes);
}

absl::StatusOr<transport::FileRange> BackupWriter::Add(const v1::BackupFrame& frame) {
  const std::string bytes = frame.SerializeAsString();
  last_frame_ = size_bytes_;
  const FrameHeader header = {bytes.size(), Checksum(bytes)};
  ENCKE_TRY(Append({reinterpret_cast<const char*>(header.data()), sizeof header}));
  ENCKE_TRY(Append(bytes));
  const transport::FileRange range{file_.fd(), size_bytes_, frame.buffer().size_bytes()};
  size_bytes_ += range.size_bytes;
  if (ftruncate(range.fd, static_cast<off_t>(size_bytes_)) != 0) {
    return SystemError("cannot write the backup");
  }
  return range;
}

absl::StatusOr<BackupReader> BackupReader::Open(const std::filesystem::path& path) {
  Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat found {};
  if (!file || fstat(file.get(), &found) != 0) return SystemError("cannot open ", path.string());
  BackupReader reader(path, std::move(file), S_ISREG(found.st_mode) ? found.st_size : 0);
  ENCKE_TRY(reader.CheckFormat());
  uint64_t tuples = 0;
  int buffers = 0;
  ENCKE_TRY(reader.ForEach([&](v1::BackupFrame& frame, const transport::FileRange& bytes) {
    tuples += frame.tuples().tuples_size();
    if (frame.has_end()) reader.contents_ = frame.end();
    if (!frame.has_buffer()) return absl::OkStatus();
    ++buffers;
    return reader.CheckBuffer(frame.buffer(), bytes);
  }));
  if (tuples != reader.contents_.tuples() || buffers != reader.contents_.buffers_size()) {
    return reader.Damaged("a part is missing");
  }
  return reader;
}

absl::Status BackupReader::Damaged(absl::string_view cause) const {
  return Invalid(path_.string(), " is damaged (", cause, "), and nothing was restored");
}

absl::StatusOr<std::string> BackupReader::Read(uint64_t& offset, uint64_t size_bytes) const {
  if (size_bytes > size_bytes_ - offset) return Damaged("it is cut short");
  std::string bytes(size_bytes, '\0');
  ENCKE_TRY(Annotate(ReadAt(file_.get(), offset, bytes), path_.string()));
  offset += size_bytes;
  return bytes;
}

absl::Status BackupReader::CheckFormat() const {
  uint64_t offset = 0;
  ENCKE_ASSIGN(const std::string start, Read(offset, std::min<uint64_t>(size_bytes_, 64)));
  if (start.starts_with(FirstLine())) return absl::OkStatus();
  absl::string_view line = absl::string_view(start).substr(0, start.find('\n'));
  uint64_t version = 0;
  if (!absl::ConsumePrefix(&line, kBackupMagic) || !absl::SimpleAtoi(line, &version)) {
    return Invalid(path_.string(), " is not a file that `encke backup` wrote");
  }
  if (version <= kBackupVersion) return Damaged("it was copied as text");
  return Invalid(path_.string(), " was written by a newer Encke (format ", version,
                 ", and this one reads ", kBackupVersion, "); upgrade Encke");
}

absl::Status BackupReader::CheckBuffer(const v1::Array& buffer,
                                       const transport::FileRange& bytes) const {
  std::vector<uint64_t> checksums;
  for (uint64_t at = bytes.offset, end = at + bytes.size_bytes; at < end;) {
    ENCKE_ASSIGN(const std::string block, Read(at, std::min(transport::kBlockBytes, end - at)));
    checksums.push_back(Checksum(block));
  }
  if (transport::ChecksumOfBlocks(checksums) == buffer.checksum()) return absl::OkStatus();
  return Damaged("a buffer fails its checksum");
}

absl::Status BackupReader::ForEach(const Visitor& visit) const {
  for (uint64_t offset = FirstLine().size();;) {
    FrameHeader header{};
    ENCKE_ASSIGN(const std::string header_bytes, Read(offset, sizeof header));
    std::memcpy(header.data(), header_bytes.data(), sizeof header);
    ENCKE_ASSIGN(const std::string bytes, Read(offset, std::min(header[0], kMaxFrameBytes)));
    v1::BackupFrame frame;
    if (Checksum(bytes) != header[1] || !frame.ParseFromString(bytes)) {
      return Damaged("a part fails its checksum");
    }
    const transport::FileRange range{file_.get(), offset, frame.buffer().size_bytes()};
    if (range.size_bytes > size_bytes_ - offset) return Damaged("it is cut short");
    offset += range.size_bytes;
    const bool last = frame.has_end();
    ENCKE_TRY(visit(frame, range));
    if (last) return offset == size_bytes_ ? absl::OkStatus() : Damaged("more follows its end");
  }
}

}  // namespace encke::client
