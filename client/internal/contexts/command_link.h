// One connection to a worker: batches commands, moves their bytes by the quickest means, and
// returns their results in order. Nothing blocks.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "client/internal/contexts/async_result.h"
#include "client/internal/contexts/command_sink.h"
#include "client/internal/store_access.h"
#include "transport/command_listener.h"
#include "transport/engine/poller.h"

namespace encke::client {

// For one thread at a time.
class CommandLink final : public CommandSink {
 public:
  struct Parts {
    StoreAccess& store;
    HostMemory& memory;
    // Called on another thread, when Advance has more to do.
    std::function<void()> wake;
  };
  CommandLink(transport::CommandConnection connection, Parts parts);
  ~CommandLink() override;

  bool is_local() const { return socket_->is_local(); }
  bool HasRoom() const override;
  void Add(std::string encoded, bool is_launch) override;
  void Ask(std::string encoded) override { Append(std::move(encoded), {.data_count = 1}); }
  void Write(const Range& range, HostBytesPtr bytes) override;
  void Read(const Range& range) override;
  void EndBatch() override;
  void SetSingleStep(bool single_step) override;
  // A job's launch, with the number and size of its returned buffers. Only a local link takes
  // files.
  struct Launch {
    std::string encoded;
    int data_count = 0;
    uint64_t data_bytes = 0;
    std::vector<HostBytesPtr> files;
  };
  void AddLaunch(Launch launch);
  // Goes to the worker with the next batch, or with an empty one at destruction.
  void set_checkpoints(uint64_t count) { batch_.set_checkpoints(count); }

  // Both do what they can on the socket. Send ends the batch first.
  void Send();
  void Receive();
  // The result of the oldest command, if it is there.
  std::optional<CommandResult> Next();
  // Set once no more results will come. It includes how many of the next commands are suspect.
  const v1::Completion* failure() const;

  // The commands whose results Next has yet to return, and those that are not in a batch yet.
  size_t unfinished() const { return commands_.size(); }
  int unsent() const { return batch_commands_; }
  void Watch(transport::Poller& poller);
  // When Receive must next be called, to notice a worker that has fallen silent.
  absl::Time due() const;

 private:
  struct Command {
    bool is_launch = false;
    int data_count = 0;
    uint64_t sent_bytes = 0;
    // What the worker may be using. A read's bytes are in `result`.
    std::vector<HostBytesPtr> files;
    // The name of a large read on the data path, until that has been fetched.
    std::string buffer;
    uint64_t read_bytes = 0;
    bool is_large = false;
    CommandResult result;
  };
  using Transfer = std::optional<AsyncResult<absl::Status>>;

  void Append(std::string encoded, Command command, uint64_t inline_bytes = 0);
  void AppendMove(const Range& range, bool is_write, Command command, const std::string& buffer);
  void Complete(v1::Completion& completion);
  void StartTransfer(Transfer& transfer, std::function<absl::Status(transport::Peer&)> use);
  void AdvanceTransfers();
  void Break(v1::Failure::Kind kind, const absl::Status& cause);

  const Parts parts_;
  const std::unique_ptr<transport::FrameSocket> socket_;
  const v1::Completion welcome_;
  // Oldest first. The worker has answered for the first `completed_`.
  std::deque<Command> commands_;
  size_t completed_ = 0;
  uint64_t sent_bytes_ = 0;
  size_t large_moves_ = 0;
  absl::Time last_heard_;
  std::optional<v1::Completion> failure_;

  // The batch that is being filled.
  v1::CommandBatch batch_;
  int batch_commands_ = 0;
  uint64_t batch_bytes_ = 0;
  std::vector<int> batch_files_;

  uint64_t buffers_named_ = 0;
  // The write that waits for `upload_`, and that buffer's name.
  std::pair<Range, std::string> uploading_;
  Transfer upload_;
  Transfer download_;
  bool readable_ = false;
};

}  // namespace encke::client
