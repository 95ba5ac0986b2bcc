// The Stream of both clients and servers. Private to this folder.
#pragma once

#include <grpc/grpc.h>

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "rpc/reactor.h"
#include "rpc/settings.h"
#include "rpc/stream.h"

namespace encke::rpc {

// The open calls of one server or connection.
class CallSet {
 public:
  void Add(std::shared_ptr<Call> call);
  void Remove(const std::shared_ptr<Call>& call);
  size_t size() const;
  void AbandonAll();

 private:
  mutable std::mutex mutex_;
  std::set<std::shared_ptr<Call>> calls_;
};

// Keeps itself alive while gRPC has an operation of its in hand. After that it is an inert shell,
// which may outlive the loop.
class Call final : public Stream, public std::enable_shared_from_this<Call> {
 public:
  enum class Side { kClient, kServer };

  // Takes over `call`, and joins `owner` until it is over.
  static std::shared_ptr<Call> Adopt(Side side, grpc_call* call, Reactor& reactor, CallSet& owner);
  Call(Side side, grpc_call* call, Reactor& reactor, CallSet& owner);

  void Begin(Handlers handlers, const Claim& claim = {});
  // Starts the next write, unless one is under way.
  void Flush();
  // Asks for the next message, unless that is done or too many answers wait.
  void ReadOn();
  // Cancels, and calls no handler again.
  void Abandon();

  void SendBytes(std::string serialized) override;
  void SendBatched(const google::protobuf::Message& message) override;
  void Finish(const absl::Status& status) override;
  void Abort(const absl::Status& status) override;
  size_t backlog_bytes() const override;
  bool listening() const override { return ListeningHandlers() != nullptr; }
  void PauseReading() override;
  void ResumeReading() override;

 private:
  struct Outgoing {
    std::string bytes;
    // Set if more messages of this type may be appended.
    const google::protobuf::Descriptor* joinable_type;
  };

  Completion CompletionFor(void (Call::*step)(bool ok));
  void Enqueue(Outgoing message);
  std::shared_ptr<const Handlers> ListeningHandlers() const;

  // These need the mutex held.
  void StartBatch(std::span<const grpc_op> operations, Completion& completion);
  void StartRead();
  void ResumeReads();
  void StartWrite();
  void RequestWrite();
  void AwaitEnd();
  void Break(const absl::Status& status);
  void StopWriting();
  void ReleaseIfSpent();

  void OnRead(bool ok);
  void OnReadsEnded(bool ok);
  void OnWritten(bool ok);
  void OnEnded(bool ok);

  const Side side_;
  // Neither is touched once the call is over.
  Reactor& reactor_;
  CallSet& owner_;
  Completion read_ = CompletionFor(&Call::OnRead);
  Completion reads_ended_ = CompletionFor(&Call::OnReadsEnded);
  Completion written_ = CompletionFor(&Call::OnWritten);
  Completion ended_ = CompletionFor(&Call::OnEnded);

  mutable std::mutex mutex_;
  grpc_call* call_;
  std::shared_ptr<Call> self_;
  int batches_in_hand_ = 0;
  // Shared, so that a handler survives abandoning its own call.
  std::shared_ptr<const Handlers> handlers_;
  bool over_ = false;
  // Why this side cancelled.
  std::optional<absl::Status> broken_;

  std::deque<Outgoing> outgoing_;
  size_t backlog_bytes_ = 0;
  std::optional<absl::Status> finish_;
  bool flush_requested_ = false;
  bool writing_ = false;
  bool writes_ended_ = false;
  bool sent_headers_ = false;
  bool sent_finish_ = false;
  bool asked_for_headers_ = false;
  // No read is under way, and the next one has yet to be asked for.
  bool reads_paused_ = false;
  int pauses_ = 0;

  // Lent to gRPC.
  std::optional<ClaimHeaders> own_headers_;
  grpc_byte_buffer* being_written_ = nullptr;
  size_t being_written_bytes_ = 0;
  grpc_byte_buffer* being_read_ = nullptr;
  grpc_metadata_array headers_{};
  grpc_metadata_array trailers_{};
  grpc_status_code status_code_ = GRPC_STATUS_UNKNOWN;
  grpc_slice status_text_ = grpc_empty_slice();
  int cancelled_ = 0;
};

grpc_byte_buffer* ToByteBuffer(std::string bytes);
std::string ConsumeByteBuffer(grpc_byte_buffer* buffer);
std::string SliceText(const grpc_slice& slice);

}  // namespace encke::rpc
