// Stores a space in etcd as a log of batches. With a key for each tuple, a batch could not be
// atomic past etcd's limits of 128 operations and 1.5 MiB.
//
// The log is cleaned from its old end: the entries that are still live there are carried into the
// record of a new batch, and the transaction that commits it deletes the old records.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "tuplespace/etcd/layout.h"
#include "tuplespace/store.h"

namespace encke::etcd {

// For one thread at a time, which it blocks. A follower calls CatchUp, and Claim to become leader.
class SpaceLog final : public tuplespace::Committer {
 public:
  explicit SpaceLog(const Options& options);

  struct Update {
    // The log was cleaned past this reader, so earlier updates are void and `writes` has it all.
    bool reloaded = false;
    // In the order of their keys.
    std::vector<tuplespace::Write> writes;
    Roster roster;
    uint64_t term = 0;
  };
  // Returns all that was committed before the call and has not been returned yet. It writes
  // nothing. INVALID_ARGUMENT means a newer format, and DATA_LOSS means damage.
  absl::StatusOr<Update> CatchUp();

  // Begins a term under this etcd lease. Returns nothing if there is a leader, or more to catch up
  // with. After an error the claim may have succeeded all the same, so the lease must be revoked.
  absl::StatusOr<std::optional<tuplespace::Position>> Claim(int64_t lease, const std::string& name);

  // Commits are fenced once the lease that was given to Claim has ended.
  absl::Status Commit(const tuplespace::Batch& batch) override;

  // Safe from any thread.
  void Interrupt() { client_.Interrupt(); }

 private:
  using Record = internal::LogRecord;
  using RecordVisitor = absl::FunctionRef<void(uint64_t begin, uint64_t end, Record&)>;

  // The state of joining consecutive parts into records.
  struct Reader {
    uint64_t record_begin = 0;
    uint64_t offset = 0;
    std::string unfinished;
  };
  // Says which record has a key's current value, by the offset at which that record begins.
  struct Location {
    uint64_t record = 0;
    uint64_t bytes = 0;
  };
  struct Extent {
    uint64_t end = 0;
    size_t live_keys = 0;
  };
  // A batch being committed. Every try sends the same bytes, since an earlier try may yet land.
  struct Draft {
    Record record;
    std::string bytes;
    internal::LogPosition position;
  };

  absl::StatusOr<api::TxnReply> ReadPage(uint64_t from, uint64_t to);
  absl::Status ReadParts(const api::TxnReply::Found& page, uint64_t limit, Reader& reader,
                         RecordVisitor visit) const;
  void Ingest(uint64_t begin, uint64_t end, Record& record);
  void Index(uint64_t begin, uint64_t end, const Record& record);
  void Adopt(const internal::LogPosition& position);

  absl::StatusOr<Draft> PrepareDraft(const tuplespace::Batch& batch);
  uint64_t FirstOffset() const { return position_ ? position_->first() : 0; }
  uint64_t CleanUpTo(uint64_t batch_bytes) const;
  absl::Status Carry(uint64_t up_to, Record& record);
  absl::Status Send(Draft& draft);
  api::Txn IfUnchanged() const;
  absl::Status Fenced() const;

  const Layout layout_;
  const uint64_t part_bytes_;
  Client client_;

  // Unset while etcd has no position for this space.
  std::optional<internal::LogPosition> position_;
  absl::flat_hash_map<std::string, Location> live_;
  uint64_t live_bytes_ = 0;
  // Keyed by the offset at which each record begins.
  std::map<uint64_t, Extent> records_;

  Reader reader_;
  bool reloaded_ = false;
  std::map<std::string, std::optional<std::string>> unreported_;

  int64_t lease_ = 0;
  std::optional<Draft> draft_;
};

}  // namespace encke::etcd
