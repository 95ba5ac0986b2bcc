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
    // Receives each message, serialized.
    std::function<void(const std::string&)> on_message;
    // Called once, last, and then the handlers are destroyed. A client gets the server's status. On
    // a server it is called when the call is over for any reason, its own Finish included.
    std::function<void(const absl::Status&)> on_close;
    // Optional, and only on a server. Called when the client will send nothing more.
    std::function<void()> on_half_close;
  };

  virtual ~Stream() = default;

  // All of these are safe from any thread, never block, never call a handler themselves, and do
  // nothing once the call is over. On the loop's thread, messages leave at the end of the turn.
  virtual void SendBytes(std::string serialized) = 0;
  void Send(const google::protobuf::Message& message) { SendBytes(message.SerializeAsString()); }
  // For a message with only repeated fields. Consecutive queued messages of one type are merged
  // into one of up to 1 MiB. Nothing is delayed for this, so batching costs no latency.
  virtual void SendBatched(const google::protobuf::Message& message) = 0;
  // Once the queued messages are sent, a server ends the call with `status`; a client half-closes.
  virtual void Finish(const absl::Status& status) = 0;
  // Ends the call now, for both sides, and drops the queued messages.
  virtual void Abort(const absl::Status& status) = 0;
  void Cancel() { Abort(absl::CancelledError("the call was cancelled")); }
  // The bytes that are queued for sending. At 16 MiB a server stops reading from the peer, as
  // backpressure. At 256 MiB either side ends the call with RESOURCE_EXHAUSTED.
  virtual size_t backlog_bytes() const = 0;
  // False once the call is over, and on a server as soon as it has called Finish.
  virtual bool listening() const = 0;
  // For the loop's thread. No further message is read until every pause has been resumed, so flow
  // control makes the peer wait. A paused client does not learn that the server has ended the call.
  virtual void PauseReading() = 0;
  virtual void ResumeReading() = 0;

  // On a server, these are set before a method's handlers are made, and then stay as they are.
  Origin origin;
  Identity identity;
  // Bytes of replies that the handlers hold back until the backlog shrinks. For the loop's thread.
  uint64_t held_back_bytes = 0;
  // Bytes of received messages that the handlers have yet to process. For the loop's thread.
  uint64_t unhandled_bytes = 0;
};

}  // namespace encke::rpc
