// The calling side of the data path.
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
  // Stands in for an address's empty host.
  std::string default_host = "localhost";
  // Use TCP even on one host.
  bool tcp_only = false;
  // Use neither shared memory nor TCP. Where RDMA cannot be had, FAILED_PRECONDITION says why.
  bool rdma_only = false;
  bool no_rdma = false;
  // From the broker, and never from the node. RDMA is not encrypted if the node trusts it too.
  bool trusts_fabric = false;
  // In bytes. The smaller of the two ports' MTUs counts too.
  uint32_t max_rdma_mtu = 4096;
  // This node's own data addresses, if it has any.
  std::vector<std::string> local_ips;
  // How long one chunk or one answer may take.
  absl::Duration timeout = absl::Seconds(30);
};

// A connection to one node's buffers, for one thread at a time. Calls block, and fail once
// nothing has moved for a while. A node that cannot be reached, or goes away, is UNAVAILABLE.
// After a failure, or if the node has closed an idle connection, the next call connects again.
class Peer {
 public:
  // Takes shared memory if the node is on this host. Otherwise a transfer is striped over all RDMA
  // rails that work, or while there is none over all TCP rails, and outlives the loss of any.
  static absl::StatusOr<Peer> Connect(const v1::Endpoint& endpoint, const PeerOptions& options,
                                      const std::stop_token& stop = {});
  // On that one path, and never another.
  static absl::StatusOr<Peer> ConnectBy(std::vector<Path> paths, const v1::Endpoint& endpoint,
                                        const PeerOptions& options, const std::stop_token& stop);
  Peer(Peer&&) noexcept;
  Peer& operator=(Peer&&) noexcept;
  ~Peer();

  // Later calls show the grants of this endpoint, which is of the same node.
  void UseGrants(const v1::Endpoint& endpoint);

  // Returns once the node has verified every byte and, if it stores on disk, synced them.
  // The result is the buffer's checksum.
  absl::StatusOr<std::string> Put(const std::string& buffer, const Source& source,
                                  Registrations* registrations = nullptr);
  // The sink has the buffer's size. A non-empty `checksum` must be the buffer's. After a failure
  // the sink may hold anything.
  absl::Status Get(const std::string& buffer, const Sink& sink, const std::string& checksum,
                   Registrations* registrations = nullptr);
  // The same, but the memory stays registered with RDMA devices for the next transfer.
  absl::StatusOr<std::string> Put(const std::string& buffer, const RegisteredMemory& memory) {
    return Put(buffer, std::span<const char>(memory.bytes), &memory.registrations);
  }
  absl::Status Get(const std::string& buffer, const RegisteredMemory& memory,
                   const std::string& checksum) {
    return Get(buffer, memory.bytes, checksum, &memory.registrations);
  }
  // A verified part of a buffer, as many bytes as the sink has. `checksum` is as for Get.
  absl::Status Read(const std::string& buffer, uint64_t offset, const Sink& sink,
                    const std::string& checksum = "");
  // Tells the node that the buffer is no longer needed.
  absl::Status Release(const std::string& buffer);

  // What has moved since the last call of this.
  v1::Traffic TakeTraffic();
  // Called on the calling thread with the bytes of the current transfer that are done, until it is
  // replaced by nullptr.
  void OnProgress(std::function<void(uint64_t bytes)> callback);

  // Ends a call in progress and all later ones with CANCELLED, from any thread.
  void Interrupt() const;
  // The best that is connected. RDMA is set up by the first transfer, unless it is required.
  Rail rail() const;

 private:
  class Driver;

  explicit Peer(std::unique_ptr<Driver> driver);

  std::unique_ptr<Driver> driver_;
};

}  // namespace encke::transport
