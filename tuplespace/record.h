// How the space holds one tuple: parsed while it is new, and later either packed (serialized, which
// takes a third of the memory) or spilled (with its body on disk).
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>

#include "absl/strings/string_view.h"
#include "encke/v1/tuples.pb.h"
#include "tuplespace/spill_file.h"

namespace encke::tuplespace {

// Tuples never change. Taking one replaces it with a copy that has the same id.
using TuplePtr = std::shared_ptr<const v1::Tuple>;

struct SpilledTuple {
  TuplePtr Load() const;

  // The serialized tuple, without the bytes of its body.
  std::string head;
  std::string key;
  SpillFile::Extent body;
};

// Keeps a tuple readable, even after it has left the space, without loading a spilled body.
class TupleRef {
 public:
  explicit TupleRef(TuplePtr tuple) : form_(std::move(tuple)) {}
  explicit TupleRef(std::shared_ptr<const SpilledTuple> spilled) : form_(std::move(spilled)) {}

  uint64_t id() const;
  TuplePtr Load() const;

 private:
  std::variant<TuplePtr, std::shared_ptr<const SpilledTuple>> form_;
};

// The bytes that a store keeps under one key. A tuple is encoded only when the store asks, on any
// thread, so that a batch does not bring all its spilled bodies back into memory at once.
class StoredValue {
 public:
  // NOLINTBEGIN(google-explicit-constructor): bytes are already a value.
  StoredValue(std::string bytes) : form_(std::move(bytes)) {}
  StoredValue(const char* bytes) : form_(std::string(bytes)) {}
  // NOLINTEND(google-explicit-constructor)
  explicit StoredValue(TupleRef tuple) : form_(std::move(tuple)) {}

  std::string Encode() const;

 private:
  std::variant<std::string, TupleRef> form_;
};

class Record {
 public:
  Record(TuplePtr tuple, uint64_t bytes)
      : id_(tuple->id()), bytes_(bytes), form_(std::move(tuple)) {}

  uint64_t id() const { return id_; }
  // The tuple's Footprint.
  uint64_t bytes() const { return bytes_; }
  // The view is valid until Pack or Spill is called.
  absl::string_view key() const;
  TuplePtr tuple() const;
  // The tuple for matching against, which lacks its body if that is spilled.
  TuplePtr head() const;
  TupleRef ref() const;
  // How many of the tuple's bytes are on disk.
  uint64_t spilled_bytes() const;
  StoredValue stored_value() const;

  // A large tuple is left as it is, since it would gain little and be slow to parse.
  void Pack();
  // The tuple stays in memory if the disk has no room.
  void Spill(SpillFile& file);

 private:
  struct Packed {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): a string would be 24 bytes larger.
    std::unique_ptr<char[]> encoding;
    uint16_t size;
    uint16_t key_offset;
    uint16_t key_size;
  };

  using Spilled = std::shared_ptr<const SpilledTuple>;

  uint64_t id_;
  uint64_t bytes_;
  std::variant<TuplePtr, Packed, Spilled> form_;
};

}  // namespace encke::tuplespace
