#include "transport/rails/rdma/rdma_device.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/status.h"

namespace encke::transport {

std::vector<ibv_gid_entry> GidsOf(ibv_context* context) {
  for (size_t capacity = 64; capacity <= 64 * 1024; capacity *= 4) {
    std::vector<ibv_gid_entry> entries(capacity);
    const ssize_t count = ibv_query_gid_table(context, entries.data(), capacity, 0);
    if (count < 0) continue;
    entries.resize(count);
    return entries;
  }
  return {};
}

std::string PortName(ibv_device* device, int port) {
  return absl::StrCat(ibv_get_device_name(device), port == 1 ? "" : absl::StrCat("/", port));
}

absl::StatusOr<std::shared_ptr<RdmaDevice>> RdmaDevice::For(ibv_context* context) {
  struct InUse {
    std::mutex mutex;
    std::map<ibv_context*, std::weak_ptr<RdmaDevice>> devices;
  };
  // Never destroyed, since other threads may outlive main.
  static InUse& in_use = *new InUse;
  const std::lock_guard lock(in_use.mutex);
  std::shared_ptr<RdmaDevice> device = in_use.devices[context].lock();
  if (device) return device;

  UniqueHandle<ibv_pd, ibv_dealloc_pd> domain(ibv_alloc_pd(context));
  ibv_device_attr limits{};
  if (!domain || ibv_query_device(context, &limits) != 0) {
    return SystemError("cannot use ", ibv_get_device_name(context->device));
  }
  ENCKE_TRY(MakeNonBlocking(context->async_fd));
  ENCKE_ASSIGN(EventFd stop, EventFd::Create());
  device.reset(new RdmaDevice(std::move(domain), limits, std::move(stop)));
  in_use.devices[context] = device;
  return device;
}

RdmaDevice::RdmaDevice(UniqueHandle<ibv_pd, ibv_dealloc_pd> domain, const ibv_device_attr& limits,
                       EventFd stop)
    : domain_(std::move(domain)),
      limits_(limits),
      stop_(std::move(stop)),
      thread_([this] { RelayEvents(); }) {}

RdmaDevice::~RdmaDevice() { stop_.Signal(); }

absl::StatusOr<std::shared_ptr<EventFd>> RdmaDevice::WatchPorts() {
  ENCKE_ASSIGN(EventFd event, EventFd::Create());
  auto shared = std::make_shared<EventFd>(std::move(event));
  const std::lock_guard lock(mutex_);
  std::erase_if(watchers_, [](const auto& watcher) { return watcher.expired(); });
  watchers_.push_back(shared);
  return shared;
}

absl::StatusOr<ibv_port_attr> RdmaDevice::QueryPort(uint8_t port) const {
  ibv_port_attr attributes{};
  if (ibv_query_port(domain_->context, port, &attributes) == 0 &&
      attributes.state == IBV_PORT_ACTIVE) {
    return attributes;
  }
  return absl::UnavailableError(
      absl::StrCat(ibv_get_device_name(domain_->context->device), " is down"));
}

absl::StatusOr<uint8_t> RdmaDevice::IndexOf(const ibv_gid& gid, uint8_t port) const {
  std::optional<ibv_gid_entry> best;
  for (const ibv_gid_entry& entry : GidsOf(domain_->context)) {
    if (entry.port_num != port || std::memcmp(entry.gid.raw, gid.raw, sizeof gid.raw) != 0)
      continue;
    if (!best || entry.gid_type == IBV_GID_TYPE_ROCE_V2) best = entry;
  }
  if (best) return best->gid_index;
  return absl::UnavailableError(
      absl::StrCat(ibv_get_device_name(domain_->context->device), " does not have that address"));
}

// A device has one queue of events for the whole process, so no link's own thread can read it.
void RdmaDevice::RelayEvents() {
  Poller poller;
  for (bool alive = true; !stop_.Consume();) {
    bool readable = false;
    if (alive) poller.Watch(domain_->context->async_fd, POLLIN, readable);
    stop_.Watch(poller);
    poller.Wait(absl::InfiniteFuture());
    if (!readable) continue;
    ibv_async_event event{};
    if (ibv_get_async_event(domain_->context, &event) != 0) {
      alive = errno == EAGAIN || errno == EINTR;
      continue;
    }
    const ibv_event_type type = event.event_type;
    ibv_ack_async_event(&event);
    if (type != IBV_EVENT_PORT_ERR && type != IBV_EVENT_DEVICE_FATAL) continue;
    const std::lock_guard lock(mutex_);
    for (const std::weak_ptr<EventFd>& watcher : watchers_) {
      if (const std::shared_ptr<EventFd> locked = watcher.lock()) locked->Signal();
    }
  }
}

}  // namespace encke::transport
