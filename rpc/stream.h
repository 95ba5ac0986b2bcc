#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "rpc/identity.h"

namespace encke::rpc {

// One call, from either side. Every kind of method is handled as a stream in both directions,
// which is the same on the wire.
class Stream {
 public:
  struct Handlers {
    // The serialized message.
    std::function<void(const std::string&)> on_message;
    // Called once, last, and then the handlers are destroyed: with the server's status on a
    // client, and on a server when the call is over for any reason, its own Finish included.
    std::function<void(const absl::Status&)> on_close;
    // On a server, if set: the client will send nothing more.
    std::function<void()> on_half_close;
  };

  virtual ~Stream() = default;

  // All of these are safe from any thread, never block, never call a handler themselves, and do
  // nothing once the call is over. On the loop's thread, messages leave at the end of the turn.
  virtual void SendBytes(std::string serialized) = 0;
  void Send(const google::protobuf::Message& message) { SendBytes(message.SerializeAsString()); }
  // For a message with only repeated fields. Such messages that wait for the wire are joined into
  // one of up to 1 MiB, so batching costs no latency.
  virtual void SendBatched(const google::protobuf::Message& message) = 0;
  // After what was sent: a server ends the call with `status`, a client ends its half.
  virtual void Finish(const absl::Status& status) = 0;
  // Ends the call now, for both sides, and drops what waits for the wire.
  virtual void Abort(const absl::Status& status) = 0;
  void Cancel() { Abort(absl::CancelledError("the call was cancelled")); }
  // Bytes that wait for the wire. A server stops reading from a peer that lets 16 MiB pile up.
  // Either side ends the call with RESOURCE_EXHAUSTED at 256 MiB.
  virtual size_t backlog_bytes() const = 0;
  // False once the call is over, and on a server from its Finish on.
  virtual bool listening() const = 0;
  // For the loop's thread. No further message is read until each pause has had its resumption, so
  // flow control makes the peer wait. Meanwhile a client does not hear that the server has ended.
  virtual void PauseReading() = 0;
  virtual void ResumeReading() = 0;

  // On a server, these are set before a method's handlers are made, and then stay as they are.
  Origin origin;
  Identity identity;
  // What its handlers keep until the backlog has shrunk. For the loop's thread.
  uint64_t held_back_bytes = 0;
  // What its handlers keep of the messages that they have yet to deal with. For the loop's thread.
  uint64_t unhandled_bytes = 0;
};

}  // namespace encke::rpc
