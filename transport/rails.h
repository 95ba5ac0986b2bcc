// The rails. Private to this folder.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/time/time.h"
#include "base/channel.h"
#include "transport/transfer.h"

namespace encke::transport {

// A data connection, on which each step has a limited time. Running out of it is UNAVAILABLE.
class Link {
 public:
  Link(Fd socket, bool is_local, absl::Duration patience);

  absl::Status Send(const google::protobuf::MessageLite& frame,
                    std::span<const int> descriptors = {});
  absl::Status Receive(google::protobuf::MessageLite& frame,
                       std::vector<Fd>* descriptors = nullptr);
  absl::Status ReceiveWithin(absl::Duration patience, google::protobuf::MessageLite& frame,
                             std::vector<Fd>* descriptors = nullptr);
  absl::Status SendBytes(std::span<const char> bytes);
  absl::Status ReceiveBytes(std::span<char> bytes);
  // Sends a DataReply.
  absl::Status Reply(const absl::Status& status);
  // The receiver's DataReply that ends a transfer.
  absl::Status AwaitVerdict(uint64_t size_bytes);

  void EndSending() const;
  void Interrupt() const { channel_.Interrupt(); }
  // Whether it is a Unix socket, and so on the shared-memory rail.
  bool is_local() const { return is_local_; }
  // Whether the other end has gone quiet, as opposed to closing the connection.
  bool timed_out() const { return timed_out_; }

 private:
  absl::Status Explain(absl::Status status, absl::Duration patience);

  Channel channel_;
  bool is_local_;
  absl::Duration patience_;
  bool timed_out_ = false;
};

// Each chunk's bytes follow its frame.
std::unique_ptr<Carrier> TcpCarrier(Link& link);

// The two ends of the shared-memory rail. The peer writes or reads the node's own file, and the
// link carries frames only.
std::unique_ptr<Carrier> FileOwnerCarrier(Link& link);
std::unique_ptr<Carrier> FileBorrowerCarrier(Link& link, Fd file, uint64_t offset = 0);

}  // namespace encke::transport
