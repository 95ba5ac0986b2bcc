// An open RDMA device, with its protection domain, ports and events. Private to this folder.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_handle.h"
#include "transport/engine/poller.h"

namespace encke::transport {

// Returns the GIDs of all ports. Their indexes change when addresses are added or removed.
std::vector<ibv_gid_entry> GidsOf(ibv_context* context);
std::string PortName(ibv_device* device, int port);

// Appends this host's unusable RDMA ports, if any, to the message of a failure to connect.
absl::Status WithUnusablePorts(const absl::Status& failure);

// There is one instance for each device in use, so that links can share registrations. Thread-safe.
class RdmaDevice {
 public:
  // `context` belongs to librdmacm, which keeps it open.
  static absl::StatusOr<std::shared_ptr<RdmaDevice>> For(ibv_context* context);
  ~RdmaDevice();

  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }
  // The result is signaled when a port may have failed. Such a failure does not change the state of
  // queue pairs, which would otherwise find out only by timing out.
  absl::StatusOr<std::shared_ptr<EventFd>> WatchPorts();
  // Fails unless the port is active.
  absl::StatusOr<ibv_port_attr> QueryPort(uint8_t port) const;
  // The GID's current index in the port's table, preferring a RoCE v2 entry.
  absl::StatusOr<uint8_t> IndexOf(const ibv_gid& gid, uint8_t port) const;

 private:
  RdmaDevice(UniqueHandle<ibv_pd, ibv_dealloc_pd> domain, const ibv_device_attr& limits,
             EventFd stop);
  void RelayEvents();

  const UniqueHandle<ibv_pd, ibv_dealloc_pd> domain_;
  const ibv_device_attr limits_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<EventFd>> watchers_;
  EventFd stop_;
  std::jthread thread_;
};

}  // namespace encke::transport
