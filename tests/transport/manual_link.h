// A caller's end of a real link that a test drives frame by frame, to do what a Peer never would.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "transport/engine/link.h"
#include "transport/peer.h"
#include "transport/engine/poller.h"

namespace encke::transport {

// Each call fails the test if what it waits for does not come.
class ManualLink {
 public:
  // Connects, and says nothing.
  ManualLink(const v1::Endpoint& endpoint, Rail rail);

  absl::Status Greet();
  // Begins a PUT, and returns once the node has granted its first chunks.
  void BeginPut(const std::string& buffer, uint64_t size_bytes);
  // The chunk that the node wants next.
  uint64_t AwaitGrant();
  // Uses up the next grant. The notice names `chunk` and `checksum`, whatever `bytes` are.
  void SendChunk(uint64_t chunk, uint64_t checksum, std::span<const char> bytes);
  // Uses up the next grant, properly.
  void SendChunkOf(const std::string& buffer_bytes);
  // Uses up the next grant as if its notice had been lost on the way.
  void SkipChunk();
  absl::Status AwaitVerdict();
  void AwaitHangUp();
  // On RDMA the node ends the link instead, since nothing else stops the NIC. A Peer would hear the
  // reason on another link.
  void ExpectFailure(const std::string& reason);

 private:
  void Await(const std::function<bool()>& condition);
  void Hear(const Frame& frame);
  void Send(const Frame& frame);
  Frame TakeGrant();

  const std::string node_;
  std::unique_ptr<Link> link_;
  Poller poller_;
  std::optional<absl::Status> welcome_;
  uint64_t served_ = 0;
  std::deque<uint64_t> grants_;
  std::optional<absl::Status> verdict_;
};

std::span<const char> ChunkOf(const std::string& bytes, uint64_t chunk);

}  // namespace encke::transport
