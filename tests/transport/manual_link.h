// A caller's end of a real link that a test drives frame by frame, to do what a Peer never would.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "transport/engine/link.h"
#include "transport/engine/poller.h"
#include "transport/peer.h"

namespace encke::transport {

// Each call fails the test if what it waits for does not come.
class ManualLink {
 public:
  // Connects, without sending a hello.
  ManualLink(const v1::Endpoint& endpoint, Rail rail);

  absl::Status SendHello();
  // Begins a PUT, and returns once the node has issued its first tickets.
  void BeginPut(const std::string& buffer, uint64_t size_bytes);
  // The chunk that the node wants next.
  uint64_t AwaitTicket();
  // Uses the next ticket. The notice names `chunk` and `checksum`, whatever `bytes` holds.
  void SendChunk(uint64_t chunk, uint64_t checksum, std::span<const char> bytes);
  // Uses the next ticket to send the right chunk of the buffer.
  void SendChunkOf(const std::string& buffer_bytes);
  // Uses the next ticket as if its notice had been lost.
  void SkipChunk();
  absl::Status AwaitVerdict();
  void AwaitHangUp();
  // Expects a verdict with this reason. On RDMA the node closes the link instead, since nothing
  // else stops the NIC. A Peer would get the reason on another link.
  void ExpectFailure(const std::string& reason);

 private:
  void Await(const std::function<bool()>& condition);
  void HandleFrame(const Frame& frame);
  void Send(const Frame& frame);
  Frame TakeTicket();

  const std::string node_;
  std::unique_ptr<Link> link_;
  Poller poller_;
  std::optional<absl::Status> hello_answer_;
  uint64_t served_ = 0;
  std::deque<uint64_t> tickets_;
  std::optional<absl::Status> verdict_;
};

std::span<const char> ChunkOf(const std::string& bytes, uint64_t chunk);

}  // namespace encke::transport
