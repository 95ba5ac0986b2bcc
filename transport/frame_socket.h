// Protobuf messages, framed as in base/framing.h, on a non-blocking socket, with TLS or with passed
// descriptors. A context's commands travel on it.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "google/protobuf/message.h"

namespace encke::transport {

class TlsContext;
class TlsStream;

// For one thread at a time, except for Interrupt. After an error it cannot be used.
class FrameSocket {
 public:
  // A peer that sends more than this is in error.
  struct Bounds {
    uint64_t frame_bytes = 0;
    // Parsing can take a hundred times a frame's size, so its fields are counted first.
    uint64_t frame_fields = UINT64_MAX;
    // The descriptors that may wait in `files`.
    size_t files = 0;
  };
  // `tls` may be null.
  FrameSocket(Fd socket, std::shared_ptr<const TlsContext> tls, Bounds bounds);
  FrameSocket(const FrameSocket&) = delete;
  FrameSocket& operator=(const FrameSocket&) = delete;
  ~FrameSocket();

  void set_bounds(Bounds bounds) { bounds_ = bounds; }
  // Whether it is a Unix socket, and so can pass descriptors.
  bool is_local() const { return is_local_; }
  int fd() const { return socket_.get(); }
  // The poll(2) events after which Flush or Receive may make progress.
  int16_t events() const;
  bool has_unsent() const { return !unsent_.empty(); }
  // The descriptors that have arrived, in order. A frame's come no later than the frame.
  std::deque<Fd>& files() { return files_; }

  // These three do not block. `files` must stay open until the message has been sent.
  void Queue(const google::protobuf::MessageLite& message, std::vector<int> files = {});
  absl::Status Flush();
  // Returns whether a message had arrived.
  absl::StatusOr<bool> Receive(google::protobuf::Message& message);

  // These two block. A stop gives CANCELLED, and leaves the socket shut down.
  absl::Status AwaitFlushed(absl::Time deadline);
  absl::Status Await(google::protobuf::Message& message, absl::Time deadline,
                     const std::stop_token& stop = {});
  // Ends every wait on the socket, at both ends.
  void Interrupt() const;

 private:
  struct Unsent {
    std::string bytes;
    size_t sent = 0;
    std::vector<int> files;
  };

  // Returns whether TLS, if any, is ready for data.
  absl::StatusOr<bool> Handshake();
  // Each returns how many bytes it moved, which is 0 if the socket is not ready.
  absl::StatusOr<size_t> WriteSome(Unsent& unsent);
  absl::StatusOr<size_t> ReadSome(std::span<char> into);

  const Fd socket_;
  const bool is_local_;
  const std::unique_ptr<TlsStream> tls_;
  Bounds bounds_;
  std::deque<Unsent> unsent_;
  // The bytes from `begin_` to `end_` have arrived and are yet to be parsed.
  std::vector<char> received_;
  size_t begin_ = 0;
  size_t end_ = 0;
  std::deque<Fd> files_;
};

}  // namespace encke::transport
