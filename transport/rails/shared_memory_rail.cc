// The shared-memory rail. The node passes its file's descriptor, and the caller copies the bytes.
#include <optional>

#include "transport/rails/local_sockets.h"
#include "transport/rails/rails.h"
#include "transport/rails/stream_link.h"

namespace encke::transport {
namespace {

class SharedMemoryLink : public StreamLink {
 public:
  explicit SharedMemoryLink(Fd socket) : StreamLink(std::move(socket), std::nullopt) {}

  Transport transport() const override { return v1::Traffic::SHM; }
  std::string address() const override { return ""; }
  size_t window() const override { return 32; }
  bool Probe() override { return true; }

  Event Next() override {
    Pump();
    if (received_chunk_) return *std::exchange(received_chunk_, std::nullopt);
    return ReceiveFrame();
  }

 protected:
  std::optional<ReceivedChunk> received_chunk_;
};

class SharedMemoryNodeLink final : public SharedMemoryLink {
 public:
  using SharedMemoryLink::SharedMemoryLink;

  void Send(const Frame& frame) override { SendWith(frame, {}, std::exchange(fd_to_pass_, -1)); }
  void BeginTransfer(const TransferMemory& memory) override { fd_to_pass_ = memory.fd; }

  void EndTransfer() override {
    CopyBacklog();
    received_chunk_.reset();
    fd_to_pass_ = -1;
  }

  absl::Status SendChunk(Frame frame, std::span<const char> /*bytes*/) override {
    Send(frame);
    return absl::OkStatus();
  }

  absl::Status ReceiveChunk(const Frame::Chunk& chunk, const Sink& destination) override {
    const auto* file = std::get_if<FileRange>(&destination);
    const std::span<char> bytes =
        file != nullptr ? StagingBuffer(chunk) : std::get<std::span<char>>(destination);
    if (file != nullptr) ENCKE_TRY(ReadAt(file->fd, file->offset, bytes));
    received_chunk_ = ReceivedChunk{chunk.ticket(), bytes, /*in_place=*/true};
    return absl::OkStatus();
  }

 private:
  int fd_to_pass_ = -1;
};

// Mapping the node's file for one pass would cost a fault per page, so this uses pread and pwrite.
class SharedMemoryCallerLink final : public SharedMemoryLink {
 public:
  using SharedMemoryLink::SharedMemoryLink;

  void BeginTransfer(const TransferMemory& memory) override { file_offset_ = memory.file_offset; }

  void EndTransfer() override {
    received_chunk_.reset();
    received_fd() = Fd();
  }

  absl::Status SendChunk(Frame frame, std::span<const char> bytes) override {
    ENCKE_TRY(CheckFile());
    ENCKE_TRY(WriteAt(received_fd().get(), file_offset_ + frame.chunk().offset(), bytes));
    Send(frame);
    return absl::OkStatus();
  }

  absl::Status ReceiveChunk(const Frame::Chunk& chunk, const Sink& destination) override {
    ENCKE_TRY(CheckFile());
    const auto* memory = std::get_if<std::span<char>>(&destination);
    const std::span<char> bytes = memory != nullptr ? *memory : StagingBuffer(chunk);
    ENCKE_TRY(ReadAt(received_fd().get(), file_offset_ + chunk.offset(), bytes));
    received_chunk_ = ReceivedChunk{chunk.ticket(), bytes, /*in_place=*/memory != nullptr};
    return absl::OkStatus();
  }

 private:
  absl::Status CheckFile() {
    if (received_fd()) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        "the node's file did not arrive; this process may have too many open (ulimit -n)");
  }

  uint64_t file_offset_ = 0;
};

}  // namespace

std::unique_ptr<Link> SharedMemoryLinkOn(Fd socket) {
  return std::make_unique<SharedMemoryNodeLink>(std::move(socket));
}

absl::StatusOr<std::unique_ptr<Link>> DialSharedMemory(const v1::Endpoint& node) {
  ENCKE_ASSIGN(Fd socket, ConnectLocally(node.local_socket(), node));
  return std::make_unique<SharedMemoryCallerLink>(std::move(socket));
}

}  // namespace encke::transport
