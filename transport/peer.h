// The client side of the data path: a connection for putting and getting one node's buffers.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "encke/v1/transport.pb.h"
#include "transport/checksum.h"
#include "transport/extent.h"
#include "transport/store.h"

namespace encke::transport {

struct Path;

enum class Rail { kSharedMemory, kRdma, kTcp };

struct PeerOptions {
  // Replaces the empty host of an address in an Endpoint.
  std::string default_host = "localhost";
  // Where brokers relay, in the form of an Endpoint's addresses. They serve if no direct path
  // works.
  std::vector<std::string> relays;
  // Use TCP even on one host.
  bool tcp_only = false;
  // Use neither shared memory nor TCP. If RDMA is unavailable, FAILED_PRECONDITION says why.
  bool rdma_only = false;
  bool no_rdma = false;
  // Comes from the broker, never from the node. RDMA is unencrypted if both ends trust the fabric.
  bool trusts_fabric = false;
  // In bytes. The MTUs of the two RDMA ports also limit a link.
  uint32_t max_rdma_mtu = 4096;
  // The source addresses of this process's links. By default, those of the host's RDMA ports.
  std::vector<std::string> local_ips;
  // How long one chunk or one answer may take.
  absl::Duration timeout = absl::Seconds(30);
};

// For one thread at a time. Methods block, and fail after `timeout` without progress. They return
// UNAVAILABLE if the node cannot be reached or goes away. After a failure, or if the node has
// closed an idle connection, the next request connects again.
class Peer {
 public:
  // Uses shared memory if the node is on this host. Otherwise each transfer is striped over all
  // working RDMA rails (or all TCP rails, while there is none), and fails over if one is lost.
  static absl::StatusOr<Peer> Connect(const v1::Endpoint& endpoint, const PeerOptions& options,
                                      const std::stop_token& stop = {});
  // Uses only the given paths.
  static absl::StatusOr<Peer> ConnectBy(std::vector<Path> paths, const v1::Endpoint& endpoint,
                                        const PeerOptions& options, const std::stop_token& stop);
  Peer(Peer&&) noexcept;
  Peer& operator=(Peer&&) noexcept;
  ~Peer();

  // Later requests present the grants in `endpoint`, which must describe the same node.
  void UseGrants(const v1::Endpoint& endpoint);

  // Returns once the node has verified every byte and, if it stores on disk, synced them.
  // The result is the buffer's checksum.
  absl::StatusOr<std::string> Put(const std::string& buffer, const Source& source,
                                  Registrations* registrations = nullptr);
  // The sink must have the buffer's size. A non-empty `checksum` must match the buffer's. After a
  // failure the sink may hold anything.
  absl::Status Get(const std::string& buffer, const Sink& sink, const std::string& checksum,
                   Registrations* registrations = nullptr, const DeviceTarget& device = {});
  // These overloads keep the memory registered with RDMA devices for the next transfer.
  absl::StatusOr<std::string> Put(const std::string& buffer, const RegisteredMemory& memory) {
    return Put(buffer, std::span<const char>(memory.bytes), &memory.registrations);
  }
  absl::Status Get(const std::string& buffer, const RegisteredMemory& memory,
                   const std::string& checksum, const DeviceTarget& device = {}) {
    return Get(buffer, memory.bytes, checksum, &memory.registrations, device);
  }
  // Reads and verifies as many bytes from `offset` as the sink holds. `checksum` is as for Get.
  absl::Status Read(const std::string& buffer, uint64_t offset, const Sink& sink,
                    const std::string& checksum = "");
  // Tells the node that the buffer is no longer needed.
  absl::Status Release(const std::string& buffer);

  // Returns the traffic since the last call of TakeTraffic.
  v1::Traffic TakeTraffic();
  // Requests call `callback`, on their own thread, with the bytes done so far. Null removes it.
  void OnProgress(std::function<void(uint64_t bytes)> callback);

  // Fails the current request and all later ones with CANCELLED. Safe from any thread.
  void Interrupt() const;
  // The fastest connected rail. Unless RDMA is required, only the first transfer sets it up.
  Rail rail() const;

 private:
  class Driver;

  explicit Peer(std::unique_ptr<Driver> driver);

  std::unique_ptr<Driver> driver_;
};

}  // namespace encke::transport
