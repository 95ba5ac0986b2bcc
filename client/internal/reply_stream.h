// Lets the calling thread read the replies of a server-streaming call.
#pragma once

#include "client/internal/broker_connection.h"

namespace encke::client {

// The call has no timeout. Destruction cancels it.
class ReplyStream {
 public:
  ReplyStream(BrokerConnection& connection, BrokerConnection::Call call);
  ReplyStream(const ReplyStream&) = delete;
  ReplyStream& operator=(const ReplyStream&) = delete;
  ~ReplyStream() { connection_.Cancel(call_); }

  // Returns DEADLINE_EXCEEDED if no reply came in time, and UNAVAILABLE after the last reply.
  absl::StatusOr<std::string> Next(absl::Time deadline);
  // Whether the broker has ended the call without an error.
  bool complete() const;

 private:
  struct Queue;

  BrokerConnection& connection_;
  std::shared_ptr<Queue> queue_;
  uint64_t call_;
};

}  // namespace encke::client
