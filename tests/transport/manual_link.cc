#include "tests/transport/manual_link.h"

#include "base/clock.h"
#include "base/ids.h"
#include "rpc/status.h"
#include "tests/support/support.h"
#include "transport/paths.h"

namespace encke::transport {

using testing::Must;

ManualLink::ManualLink(const v1::Endpoint& endpoint, Rail rail) : node_(endpoint.node()) {
  const Path path = rail == Rail::kSharedMemory
                        ? SharedMemoryPath(endpoint)
                        : Must(NetworkPaths(endpoint, {.tcp_only = rail == Rail::kTcp})).front();
  link_ = Must(path.dial());
  Await([this] { return link_->ready(); });
}

absl::Status ManualLink::SendHello() {
  Frame frame;
  frame.mutable_hello()->set_node(node_);
  frame.mutable_hello()->set_session(RandomId());
  frame.mutable_hello()->set_epoch(1);
  Send(frame);
  Await([this] { return hello_answer_.has_value(); });
  return hello_answer_.value_or(absl::UnknownError("no answer"));
}

void ManualLink::BeginPut(const std::string& buffer, uint64_t size_bytes) {
  auto frame = testing::Proto<Frame>("transfer: 1 request { verb: PUT }");
  frame.mutable_request()->set_buffer(buffer);
  frame.mutable_request()->set_size_bytes(size_bytes);
  Send(frame);
  link_->BeginTransfer({});
  AwaitTicket();
}

uint64_t ManualLink::AwaitTicket() {
  Await([this] { return !tickets_.empty(); });
  return tickets_.front();
}

void ManualLink::SendChunk(uint64_t chunk, uint64_t checksum, std::span<const char> bytes) {
  Frame frame = TakeTicket();
  frame.mutable_chunk()->set_ticket(frame.served() - 1);
  frame.mutable_chunk()->set_offset(chunk * kBlockBytes);
  frame.mutable_chunk()->set_size_bytes(bytes.size());
  frame.mutable_chunk()->set_checksum(checksum);
  Await([this] { return link_->ready() || !link_->health().ok(); });
  bytes = Must(link_->StageChunk(*frame.mutable_chunk(), bytes));
  if (link_->ready()) Must(link_->SendChunk(frame, bytes));
  // TCP may still read `bytes` until the link is ready again.
  Await([this] { return link_->ready() || !link_->health().ok(); });
}

void ManualLink::SendChunkOf(const std::string& buffer_bytes) {
  const uint64_t chunk = AwaitTicket();
  const std::span<const char> bytes = ChunkOf(buffer_bytes, chunk);
  SendChunk(chunk, Checksum(bytes), bytes);
}

void ManualLink::SkipChunk() { Send(TakeTicket()); }

absl::Status ManualLink::AwaitVerdict() {
  Await([this] { return verdict_.has_value(); });
  return verdict_.value_or(absl::UnknownError("no verdict"));
}

void ManualLink::AwaitHangUp() {
  Await([this] { return !link_->health().ok(); });
}

void ManualLink::ExpectFailure(const std::string& reason) {
  if (link_->transport() == v1::Traffic::RDMA) return AwaitHangUp();
  EXPECT_TRUE(testing::FailsWith(AwaitVerdict(), reason));
}

void ManualLink::Await(const std::function<bool()>& condition) {
  const absl::Time deadline = After(absl::Minutes(1));
  while (!condition()) {
    Must(link_->health());
    if (Now() > deadline) Must(absl::DeadlineExceededError("the node has not done its part"));
    const Link::Event event = link_->Next();
    if (const auto* frame = std::get_if<Frame>(&event)) {
      HandleFrame(*frame);
    } else if (!condition() && link_->health().ok()) {
      link_->Watch(poller_);
      poller_.Wait(deadline);
    }
  }
}

void ManualLink::HandleFrame(const Frame& frame) {
  if (!hello_answer_) hello_answer_ = rpc::FromRefusal(frame.rejection());
  if (frame.has_verdict()) verdict_ = rpc::FromRefusal(frame.verdict().refusal());
  uint64_t ticket = frame.credit().first_ticket();
  for (const uint64_t chunk : frame.credit().chunks()) {
    if (ticket++ == served_ + tickets_.size()) tickets_.push_back(chunk);
  }
}

void ManualLink::Send(const Frame& frame) {
  Await([this] { return link_->ready(); });
  link_->Send(frame);
}

Frame ManualLink::TakeTicket() {
  AwaitTicket();
  tickets_.pop_front();
  Frame frame;
  frame.set_transfer(1);
  frame.set_served(++served_);
  return frame;
}

std::span<const char> ChunkOf(const std::string& bytes, uint64_t chunk) {
  const auto rest = std::span(bytes).subspan(chunk * kBlockBytes);
  return rest.first(std::min(kBlockBytes, rest.size()));
}

}  // namespace encke::transport
