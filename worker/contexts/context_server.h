// The worker's reservations, and the listener at which their clients claim them.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "transport/command_listener.h"
#include "worker/contexts/context_session.h"
#include "worker/run/device_registry.h"

namespace encke::worker {

class ContextServer {
 public:
  ContextServer(DeviceRegistry& devices, TransferStore& transfers, const Limits& limits)
      : devices_(devices), transfers_(transfers), limits_(limits) {}

  // Adds the addresses at which it listens to `endpoint`.
  absl::Status Listen(transport::Server& server);
  const std::string& local_socket() const { return listener_->local_socket(); }
  // For the loop's thread. The task is a ReservationAssignment.
  void Add(std::shared_ptr<Task> task);

 private:
  absl::Status CheckRoom(const v1::ReservationAssignment& reservation) const;
  bool OnHello(const v1::CommandHello& hello, std::unique_ptr<transport::FrameSocket>& socket);
  void OnTick();

  DeviceRegistry& devices_;
  TransferStore& transfers_;
  const Limits& limits_;
  std::atomic<uint64_t> total_bytes_ = 0;
  std::mutex mutex_;
  std::list<ContextSession> sessions_;
  std::unique_ptr<transport::CommandListener> listener_;
};

}  // namespace encke::worker
