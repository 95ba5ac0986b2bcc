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

// Who is there. Each key goes with the etcd lease of the one that wrote it.
struct Roster {
  struct Entry {
    std::string value;
    int64_t lease = 0;
  };
  // Its value is the leader's name.
  std::optional<Entry> leader;
  // By name. Each value is what the member says of itself.
  std::map<std::string, Entry> members;
};

class Layout {
 public:
  explicit Layout(const std::string& pool) : prefix_(AllPools().key() + pool + "/") {}

  // Every other key is another application's.
  static api::KeyRange AllPools();

  std::string position() const { return prefix_ + "state/position"; }
  std::string leader() const { return prefix_ + "state/leader"; }
  std::string member(const std::string& name) const { return prefix_ + "state/member/" + name; }
  // All of the above.
  api::KeyRange state() const;
  // The part of the log that begins at this offset; those that begin from `from` up to `to`.
  std::string part(uint64_t offset) const;
  api::KeyRange parts(uint64_t from, uint64_t to = UINT64_MAX) const;

  Roster RosterIn(const api::TxnReply::Found& state) const;
  // Unset for a space that nobody has led yet.
  std::optional<std::string> PositionIn(const api::TxnReply::Found& state) const;

  std::string EncodePosition(const internal::LogPosition& position) const;
  // INVALID_ARGUMENT for a newer format, and DATA_LOSS for damage.
  absl::StatusOr<internal::LogPosition> DecodePosition(absl::string_view value) const;

  // A record is cut into parts, and the last says that it is.
  struct Part {
    absl::string_view bytes;
    bool last = false;

    // How far it moves the log's offset: what it costs in etcd, with an allowance for its key.
    uint64_t span() const { return bytes.size() + 128; }
  };
  std::string EncodePart(uint64_t offset, const Part& part) const;
  absl::StatusOr<Part> DecodePart(uint64_t offset, const api::KeyValue& entry) const;

  absl::Status Damaged(absl::string_view cause) const;

 private:
  const std::string prefix_;
};

}  // namespace encke::etcd
