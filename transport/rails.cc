#include "transport/rails.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/status.h"
#include "rpc/status.h"

namespace encke::transport {
namespace {

constexpr uint64_t kMaxFrameBytes = 64 * kKiB;
// A disk is given one more period of patience to sync each such amount.
constexpr uint64_t kSyncedBytesPerPatience = 256 * kMiB;

class LinkCarrier : public Carrier {
 public:
  explicit LinkCarrier(Link& link) : link_(link) {}

  absl::StatusOr<v1::Chunk> AwaitChunk() override {
    v1::Chunk chunk;
    ENCKE_TRY(link_.Receive(chunk));
    return chunk;
  }

 protected:
  Link& link_;
  Staging staging_;
};

class Tcp : public LinkCarrier {
 public:
  using LinkCarrier::LinkCarrier;

  absl::Status Send(const v1::Chunk& chunk, std::span<const char> bytes) override {
    ENCKE_TRY(link_.Send(chunk));
    return link_.SendBytes(bytes);
  }

  absl::StatusOr<std::span<const char>> Land(const v1::Chunk& /*chunk*/,
                                             const Sink& place) override {
    const std::span<char> room = staging_.RoomFor(place);
    ENCKE_TRY(link_.ReceiveBytes(room));
    ENCKE_TRY(staging_.Write(place));
    return room;
  }
};

class FileOwner : public LinkCarrier {
 public:
  using LinkCarrier::LinkCarrier;

  absl::Status Send(const v1::Chunk& chunk, std::span<const char> /*bytes*/) override {
    return link_.Send(chunk);
  }

  absl::StatusOr<std::span<const char>> Land(const v1::Chunk& /*chunk*/,
                                             const Sink& place) override {
    return staging_.Read(std::visit([](const auto& part) { return Source(part); }, place));
  }
};

// Mapping the file for one pass would cost a fault for each page, so it is read and written.
class FileBorrower : public LinkCarrier {
 public:
  FileBorrower(Link& link, Fd file, uint64_t offset)
      : LinkCarrier(link), file_(std::move(file)), offset_(offset) {}

  absl::Status Send(const v1::Chunk& chunk, std::span<const char> bytes) override {
    ENCKE_TRY(WriteAt(file_.get(), chunk.index() * kChunkBytes, bytes));
    return link_.Send(chunk);
  }

  absl::StatusOr<std::span<const char>> Land(const v1::Chunk& chunk, const Sink& place) override {
    const std::span<char> room = staging_.RoomFor(place);
    ENCKE_TRY(ReadAt(file_.get(), offset_ + chunk.index() * kChunkBytes, room));
    ENCKE_TRY(staging_.Write(place));
    return room;
  }

 private:
  const Fd file_;
  const uint64_t offset_;
};

}  // namespace

Link::Link(Fd socket, bool is_local, absl::Duration patience)
    : channel_(std::move(socket), kMaxFrameBytes), is_local_(is_local), patience_(patience) {}

absl::Status Link::Send(const google::protobuf::MessageLite& frame,
                        std::span<const int> descriptors) {
  return Explain(channel_.Send(frame, After(patience_), descriptors), patience_);
}

absl::Status Link::Receive(google::protobuf::MessageLite& frame, std::vector<Fd>* descriptors) {
  return ReceiveWithin(patience_, frame, descriptors);
}

absl::Status Link::ReceiveWithin(absl::Duration patience, google::protobuf::MessageLite& frame,
                                 std::vector<Fd>* descriptors) {
  return Explain(channel_.Receive(frame, After(patience), descriptors), patience);
}

absl::Status Link::SendBytes(std::span<const char> bytes) {
  return Explain(channel_.SendBytes(bytes, After(patience_)), patience_);
}

absl::Status Link::ReceiveBytes(std::span<char> bytes) {
  return Explain(channel_.ReceiveBytes(bytes, After(patience_)), patience_);
}

absl::Status Link::Reply(const absl::Status& status) {
  v1::DataReply reply;
  if (!status.ok()) *reply.mutable_refusal() = rpc::ToRefusal(status);
  return Send(reply);
}

void Link::EndSending() const { shutdown(channel_.fd(), SHUT_WR); }

absl::Status Link::AwaitVerdict(uint64_t size_bytes) {
  v1::DataReply verdict;
  ENCKE_TRY(ReceiveWithin(patience_ * (1 + size_bytes / kSyncedBytesPerPatience), verdict));
  return rpc::FromRefusal(verdict.refusal());
}

absl::Status Link::Explain(absl::Status status, absl::Duration patience) {
  if (!absl::IsDeadlineExceeded(status)) return status;
  timed_out_ = true;
  return absl::UnavailableError(
      absl::StrCat("nothing has moved for ", FormatSeconds(absl::ToDoubleSeconds(patience))));
}

std::unique_ptr<Carrier> TcpCarrier(Link& link) { return std::make_unique<Tcp>(link); }

std::unique_ptr<Carrier> FileOwnerCarrier(Link& link) { return std::make_unique<FileOwner>(link); }

std::unique_ptr<Carrier> FileBorrowerCarrier(Link& link, Fd file, uint64_t offset) {
  return std::make_unique<FileBorrower>(link, std::move(file), offset);
}

}  // namespace encke::transport
