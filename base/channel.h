// Protobuf messages, raw bytes and descriptors over a stream socket.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "base/units.h"
#include "google/protobuf/message_lite.h"

namespace encke {

// Makes sendmsg pass the descriptors. `control` is aligned memory with CMSG_SPACE for them.
void AttachDescriptors(std::span<const int> descriptors, void* control, msghdr& header);
// Appends the descriptors that recvmsg has received.
void CollectDescriptors(msghdr& header, std::vector<Fd>& descriptors);

// Messages are framed as in base/framing.h. A closed connection gives UNAVAILABLE and a missed
// deadline DEADLINE_EXCEEDED; after either, the channel cannot be used. One thread may send while
// another receives.
class Channel {
 public:
  // The most descriptors that Linux passes at once.
  static constexpr size_t kMaxDescriptors = 253;

  explicit Channel(Fd socket, uint64_t max_frame_bytes = 64 * kMiB)
      : socket_(std::move(socket)), max_frame_bytes_(max_frame_bytes) {}

  // A channel, and the socket of its other end for a child process.
  static absl::StatusOr<std::pair<Channel, Fd>> Pair();

  absl::Status Send(const google::protobuf::MessageLite& message, absl::Time deadline,
                    std::span<const int> descriptors = {});
  absl::Status Receive(google::protobuf::MessageLite& message, absl::Time deadline,
                       std::vector<Fd>* descriptors = nullptr);

  absl::Status SendBytes(std::span<const char> bytes, absl::Time deadline,
                         std::span<const int> descriptors = {});
  absl::Status ReceiveBytes(std::span<char> bytes, absl::Time deadline,
                            std::vector<Fd>* descriptors = nullptr);

  // Ends every wait on this channel. Safe from any thread.
  void Interrupt() const;

  int fd() const { return socket_.get(); }

 private:
  Fd socket_;
  uint64_t max_frame_bytes_;
};

}  // namespace encke
