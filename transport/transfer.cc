#include "transport/transfer.h"

#include <endian.h>

#include <algorithm>
#include <vector>

#include "base/fd.h"
#include "base/ids.h"
#include "base/status.h"
#include "rpc/status.h"

namespace encke::transport {
namespace {

// Which chunks of a buffer are done, and their checksums.
class Ledger {
 public:
  explicit Ledger(uint64_t size_bytes)
      : done_((size_bytes + kChunkBytes - 1) / kChunkBytes),
        checksums_(done_.size()),
        missing_(done_.size()) {}

  bool complete() const { return missing_ == 0; }
  bool IsMissing(uint64_t index) const { return index < done_.size() && !done_[index]; }

  void Enter(const v1::Chunk& chunk) {
    done_[chunk.index()] = true;
    checksums_[chunk.index()] = htole64(chunk.checksum());
    --missing_;
  }

  std::string BufferChecksum() const {
    return Digest(
        {reinterpret_cast<const char*>(checksums_.data()), checksums_.size() * sizeof(uint64_t)});
  }

 private:
  std::vector<bool> done_;
  std::vector<uint64_t> checksums_;
  uint64_t missing_;
};

template <typename Extent>
Extent ChunkOf(const Extent& extent, uint64_t index) {
  const uint64_t offset = index * kChunkBytes;
  return PartOf(extent, offset, std::min(kChunkBytes, SizeOf(extent) - offset));
}

}  // namespace

absl::StatusOr<std::string> SendBuffer(const Source& source, Carrier& carrier,
                                       const Progress& progress) {
  Ledger ledger(SizeOf(source));
  Staging staging;
  for (uint64_t index = 0; !ledger.complete(); ++index) {
    v1::Chunk chunk;
    chunk.set_index(index);
    const absl::StatusOr<std::span<const char>> bytes = staging.Read(ChunkOf(source, index));
    if (!bytes.ok()) {
      *chunk.mutable_refusal() = rpc::ToRefusal(bytes.status());
      carrier.Send(chunk, {}).IgnoreError();
      return bytes.status();
    }
    chunk.set_checksum(Checksum(*bytes));
    ENCKE_TRY(carrier.Send(chunk, *bytes));
    ledger.Enter(chunk);
    if (progress) progress(index * kChunkBytes + bytes->size());
  }
  return ledger.BufferChecksum();
}

absl::StatusOr<std::string> ReceiveBuffer(const Sink& sink, Carrier& carrier,
                                          const Progress& progress) {
  uint64_t done_bytes = 0;
  Ledger ledger(SizeOf(sink));
  while (!ledger.complete()) {
    ENCKE_ASSIGN(const v1::Chunk chunk, carrier.AwaitChunk());
    ENCKE_TRY(rpc::FromRefusal(chunk.refusal()));
    if (!ledger.IsMissing(chunk.index())) {
      return absl::DataLossError(
          absl::StrCat("chunk ", chunk.index(), " came twice or lies outside the buffer"));
    }
    ENCKE_ASSIGN(const auto bytes, carrier.Land(chunk, ChunkOf(sink, chunk.index())));
    if (Checksum(bytes) != chunk.checksum()) {
      return absl::DataLossError(absl::StrCat(
          "chunk ", chunk.index(), " was damaged on the way, or changed while it was being sent"));
    }
    ledger.Enter(chunk);
    if (progress) progress(done_bytes += bytes.size());
  }
  return ledger.BufferChecksum();
}

absl::StatusOr<std::span<const char>> Staging::Read(const Source& part) {
  const auto* file = std::get_if<FileRange>(&part);
  if (file == nullptr) return std::get<std::span<const char>>(part);
  bytes_.resize(file->size_bytes);
  ENCKE_TRY(ReadAt(file->fd, file->offset, bytes_));
  return std::span<const char>(bytes_);
}

std::span<char> Staging::RoomFor(const Sink& place) {
  if (const auto* memory = std::get_if<std::span<char>>(&place)) return *memory;
  bytes_.resize(SizeOf(place));
  return bytes_;
}

absl::Status Staging::Write(const Sink& place) const {
  const auto* file = std::get_if<FileRange>(&place);
  return file == nullptr ? absl::OkStatus() : WriteAt(file->fd, file->offset, bytes_);
}

}  // namespace encke::transport
