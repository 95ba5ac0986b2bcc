// Serves one reservation: takes its client's commands, has them run, and answers.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "transport/frame_socket.h"
#include "worker/contexts/context_executor.h"
#include "worker/contexts/slicer.h"
#include "worker/contexts/transfer_store.h"

namespace encke::worker {

// What all of a worker's contexts share.
struct ContextServices {
  const DeviceServices& devices;
  TransferStore& transfers;
  // The size of all their arrays.
  std::atomic<uint64_t>& total_bytes;
};

// Has a thread of its own. It ends when its client closes the connection, when a command fails, or
// when the broker takes the reservation back, after which no command of that epoch runs.
class ContextSession {
 public:
  ContextSession(const ContextServices& services, DeviceQueue& queue, FoundDevice found,
                 std::shared_ptr<Task> task);
  ~ContextSession() { task_->Recall(); }

  // These four are safe from any thread.
  const v1::ReservationAssignment& reservation() const { return reservation_; }
  bool ended() const { return ended_; }
  // Takes the socket, unless the reservation has had a connection or is over.
  bool Attach(std::unique_ptr<transport::FrameSocket>& socket);
  // Does nothing unless the client has a reason to wait.
  void SendHeartbeat();

 private:
  // What a slice's commands use of the host's memory.
  struct Attachments {
    std::vector<Fd> received;
    std::vector<TransferStore::RegionPtr> regions;
    std::vector<int> files;
    uint64_t temporary_bytes = 0;
    // The reads that go by the data path: each one's position in the slice, name and region.
    std::vector<std::tuple<uint32_t, std::string, TransferStore::RegionPtr>> reads;
  };

  void Run();
  // Returns why it ended, unless its client had finished.
  std::optional<v1::Failure> Serve(TransferStore::Area& area);
  // Both are false if the connection has ended, and Receive also if the executor must give way.
  bool Send(const v1::Completion& completion);
  bool Receive(v1::CommandBatch& batch, const ContextExecutor& executor);
  v1::Completion RunSlice(ContextExecutor& executor, TransferStore::Area& area);
  absl::Status Admit(v1::Command& command, uint32_t position, TransferStore::Area& area,
                     Attachments& attachments);
  absl::Status TakeFile(Attachments& attachments);
  void ReportUsage();

  const ContextServices services_;
  DeviceQueue& queue_;
  const FoundDevice found_;
  const std::shared_ptr<Task> task_;
  const v1::ReservationAssignment& reservation_;
  UsageMeter meter_{services_.devices.model_store, found_.device};
  Slicer slicer_;
  internal::Execute slice_;

  // The session's thread holds the mutex whenever it uses the socket, and so also while it is idle.
  std::mutex socket_mutex_;
  std::unique_ptr<transport::FrameSocket> socket_;
  std::atomic<bool> attached_ = false;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

}  // namespace encke::worker
