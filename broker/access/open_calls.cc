#include "broker/access/open_calls.h"

#include "base/clock.h"
#include "broker/access/authentication.h"

namespace encke::broker {
namespace {

constexpr absl::Duration kMemoryCheckEvery = absl::Milliseconds(20);

RequestScheduler::Input InputOf(const std::string& method, OpenCalls::Batches batches) {
  // Requests that only an admin may send, such as a restore, may have any number of fields.
  if (!CheckRole({.role = v1::Token::CLIENT}, method).ok()) return {};
  const auto* found = google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(method);
  const bool batched = found->client_streaming();
  if (batched && batches == OpenCalls::Batches::kWhole) return {};
  return {.type = found->input_type(), .batched = batched};
}

}  // namespace

rpc::Acceptor OpenCalls::WithLimits(const std::string& method, Identify identify,
                                    rpc::Acceptor accept) {
  return [this, input = InputOf(method, batches_), identify = std::move(identify),
          accept = std::move(accept)](const StreamPtr& stream) {
    absl::Status status = identify(*stream);
    if (status.ok()) status = CheckCallLimit(stream->identity);
    if (!status.ok()) {
      stream->Finish(status);
      return rpc::Stream::Handlers();
    }
    rpc::Stream::Handlers handlers = accept(stream);
    Track(stream, handlers);
    if (stream->identity.role == v1::Token::WORKER) return handlers;
    return scheduler_.Wrap(stream, input, std::move(handlers));
  };
}

absl::Status OpenCalls::CheckCallLimit(const rpc::Identity& who) const {
  if (!who.is_client()) return absl::OkStatus();
  const auto open = calls_.find(who.principal());
  return limits_.user_streams.Check("your open calls would come to",
                                    open == calls_.end() ? 1 : open->second.size() + 1,
                                    "let some end, or share one Run stream");
}

void OpenCalls::Track(const StreamPtr& stream, rpc::Stream::Handlers& handlers) {
  if (stream->identity.is_admin() && stream->identity.token.empty()) return;
  const uint64_t number = ++last_call_;
  const std::string principal = stream->identity.principal();
  calls_[principal][number] = stream;
  handlers.on_close = [this, principal, number,
                       handle = std::move(handlers.on_close)](const absl::Status& status) {
    const auto calls = calls_.find(principal);
    calls->second.erase(number);
    if (calls->second.empty()) calls_.erase(calls);
    if (handle) handle(status);
  };
}

void OpenCalls::ForEach(absl::FunctionRef<void(rpc::Stream&)> visit) const {
  for (const auto& [principal, calls] : calls_) {
    for (const auto& [number, stream] : calls) visit(*stream);
  }
}

void OpenCalls::EnforceMemoryLimits(const Calls& calls) const {
  const auto enforce = [&](const Limit& limit, const char* what, const char* remedy,
                           auto bytes_of) {
    std::multimap<uint64_t, rpc::Stream*, std::greater<>> by_size;
    uint64_t total_bytes = 0;
    for (const auto& [number, stream] : calls) {
      const uint64_t bytes = stream->identity.is_client() ? bytes_of(*stream) : 0;
      if (bytes > 0) total_bytes += by_size.emplace(bytes, stream.get())->first;
    }
    for (const auto& [bytes, stream] : by_size) {
      const absl::Status status = limit.Check(what, total_bytes, remedy);
      if (status.ok()) return;
      stream->Abort(status);
      total_bytes -= bytes;
    }
  };
  enforce(limits_.user_unread_bytes, "the answers that you have yet to read come to", "read faster",
          [](const rpc::Stream& call) { return call.backlog_bytes() + call.held_back_bytes; });
  enforce(limits_.user_space_bytes, "your requests that wait for their turn come to",
          "send less at once", [](const rpc::Stream& call) { return call.unhandled_bytes; });
}

absl::Time OpenCalls::Turn() {
  const bool behind = scheduler_.Turn();
  const absl::Time now = Now();
  // Memory grows only during turns, so this check never needs to wake the loop.
  if (now >= next_memory_check_) {
    next_memory_check_ = now + kMemoryCheckEvery;
    for (const auto& [principal, calls] : calls_) EnforceMemoryLimits(calls);
  }
  return behind ? now : absl::InfiniteFuture();
}

}  // namespace encke::broker
