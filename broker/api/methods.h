// Helpers that parse requests and send replies, for the broker's gRPC methods.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "rpc/server.h"
#include "tuplespace/journal.h"

namespace encke::broker {

using StreamPtr = std::shared_ptr<rpc::Stream>;

inline std::string Method(const char* name) { return std::string("encke.v1.Broker.") + name; }

template <typename Message>
void Reply(rpc::Stream& stream, const absl::StatusOr<Message>& reply) {
  if (reply.ok()) stream.Send(*reply);
  stream.Finish(reply.status());
}

// Replies once this turn's changes are durable, or fails if the journal gives up on them.
template <typename Message>
void ReplyWhenDurable(tuplespace::Journal& journal, const StreamPtr& stream,
                      absl::StatusOr<Message> reply) {
  journal.WhenDurable([stream, reply = std::move(reply)] { Reply(*stream, reply); },
                      [stream](const absl::Status& why) { stream->Finish(why); });
}

// Parses a call's messages for `handle`. A call that is not `streaming` must have exactly one.
template <typename Request, typename Handle>
rpc::Stream::Handlers Receive(const StreamPtr& stream, bool streaming, const Handle& handle) {
  const auto count = std::make_shared<size_t>(0);
  return {.on_message =
              [=](const std::string& bytes) {
                if (++*count > 1 && !streaming) return;
                Request request;
                if (request.ParseFromString(bytes)) return handle(std::move(request));
                stream->Finish(Invalid("the message is not a valid ", request.GetTypeName()));
              },
          .on_close = [](const absl::Status&) {},
          .on_half_close =
              [=] {
                if (*count == 0) stream->Finish(Invalid("the call has no request"));
              }};
}

template <typename Request, typename Handle>
rpc::Acceptor Unary(Handle handle) {
  return [handle](const StreamPtr& stream) {
    return Receive<Request>(stream, /*streaming=*/false,
                            [=](Request&& request) { handle(stream, std::move(request)); });
  };
}

}  // namespace encke::broker
