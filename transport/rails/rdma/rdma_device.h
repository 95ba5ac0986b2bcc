// This host's RDMA devices. Private to this folder.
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

// Adds the ports that are unusable, if there are any, to a failure to reach another host.
absl::Status WithUnusablePorts(const absl::Status& failure);

// One for each device in use, so that all links can share a registration. Thread-safe.
class RdmaDevice {
 public:
  // `context` is the connection manager's, which keeps it open.
  static absl::StatusOr<std::shared_ptr<RdmaDevice>> For(ibv_context* context);
  ~RdmaDevice();

  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }
  // The bell rings when a port may have failed. That leaves queue pairs as they were, so they
  // would find out only by timing out.
  absl::StatusOr<std::shared_ptr<EventFd>> WatchPorts();
  // Fails unless the port is active.
  absl::StatusOr<ibv_port_attr> QueryPort(uint8_t port) const;
  // Where the port keeps this address just now, for RoCE v2 if it has that.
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
