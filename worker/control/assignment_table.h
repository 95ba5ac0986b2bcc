// The assignments that the worker holds, from their arrival to their reports. Thread-safe.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "absl/container/btree_map.h"
#include "worker/control/broker_session.h"
#include "worker/control/task.h"

namespace encke::worker {

class AssignmentTable {
 public:
  explicit AssignmentTable(BrokerSession& session) : session_(session) {}

  // The task to run, or null if the assignment is held already.
  std::shared_ptr<Task> Receive(const v1::Tuple& tuple, schema::Assignment assignment);
  void Recall(uint64_t id);
  void RecallAll();
  // Settles the assignment and writes the report, now or when the broker is back. With
  // `more_follow`, the report may wait briefly to be batched with later ones.
  void Report(const Task& task, const v1::Report& report, bool more_follow = false);

  // Tells the broker, now or when it is back, whether the attempt waits for a client that is late
  // with its inputs. Its device is free for other jobs meanwhile.
  void SetAwaitsInputs(const Task& task, bool awaits);

  // Call when the stream breaks. Tasks go on, and their reports are kept.
  void Suspend();
  // Call once the broker has resent all the assignments that it knows. The others are recalled.
  void Resume();

  // A task for this job or move, or else the prefetch for it. Null if there is neither.
  std::shared_ptr<const Task> Find(const std::string& key) const;
  // Neither count includes prefetches. A task is unreported until its report has left the table.
  size_t running() const;
  size_t unreported() const;

 private:
  struct Held {
    std::shared_ptr<Task> task;
    std::optional<v1::Transaction> report;
    // False from Suspend until the broker sends the assignment again.
    bool confirmed = true;
    // The report is kept until the broker has stored it.
    bool needs_ack = false;
    // Unset if its inputs have never been late.
    std::optional<bool> awaits_inputs;
  };

  // These need the mutex held.
  void SendInputWait(const Task& task, bool awaits);
  void SendWithAck(uint64_t id, const v1::Transaction& report);

  BrokerSession& session_;
  mutable std::mutex mutex_;
  absl::btree_map<uint64_t, Held> held_;
  bool suspended_ = true;
};

}  // namespace encke::worker
