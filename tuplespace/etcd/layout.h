// The keys and values of one space in etcd.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "encke/internal/log.pb.h"
#include "tuplespace/etcd/client.h"

namespace encke::etcd {

// The pool's live brokers. Each entry's key is deleted when its writer's etcd lease ends.
struct Roster {
  struct Entry {
    std::string value;
    int64_t lease = 0;
  };
  // The value is the leader's name.
  std::optional<Entry> leader;
  // Keyed by name. Each value is the broker's description of itself.
  std::map<std::string, Entry> members;
};

class Layout {
 public:
  explicit Layout(const std::string& pool) : prefix_(AllPools().key() + pool + "/") {}

  // The range of all pools' keys. Every key outside it belongs to another application.
  static api::KeyRange AllPools();

  std::string position() const { return prefix_ + "state/position"; }
  std::string leader() const { return prefix_ + "state/leader"; }
  std::string member(const std::string& name) const { return prefix_ + "state/member/" + name; }
  // The range that covers the three kinds of key above.
  api::KeyRange state() const;
  // The key of the log's part at an offset, and the range of the parts that begin in [from, to).
  std::string part(uint64_t offset) const;
  api::KeyRange parts(uint64_t from, uint64_t to = UINT64_MAX) const;

  Roster RosterIn(const api::TxnReply::Found& state) const;
  // Unset for a space that has never had a leader.
  std::optional<std::string> PositionIn(const api::TxnReply::Found& state) const;

  std::string EncodePosition(const internal::LogPosition& position) const;
  // INVALID_ARGUMENT for a newer format, and DATA_LOSS for damage.
  absl::StatusOr<internal::LogPosition> DecodePosition(absl::string_view value) const;

  // A log record is stored as one or more parts, the last of which is marked.
  struct Part {
    absl::string_view bytes;
    bool last = false;

    // How far the part advances the log's offset: its size in etcd, with an allowance for its key.
    uint64_t span() const { return bytes.size() + 128; }
  };
  std::string EncodePart(uint64_t offset, const Part& part) const;
  absl::StatusOr<Part> DecodePart(uint64_t offset, const api::KeyValue& entry) const;

  absl::Status Damaged(absl::string_view cause) const;

 private:
  const std::string prefix_;
};

}  // namespace encke::etcd
