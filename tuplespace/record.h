// One tuple as the space holds it: parsed while it is new, and then in its encoding, which takes
// a third of the memory, or with its body on disk.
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

// A tuple whose body is on disk.
struct SpilledTuple {
  TuplePtr WithoutBody() const;
  TuplePtr Load() const;

  // The encoding of all but the body's bytes.
  std::string head;
  std::string key;
  SpillFile::Extent body;
};

// Keeps a tuple, even after it has left the space, without bringing its body back from the disk.
class TupleRef {
 public:
  explicit TupleRef(TuplePtr tuple) : form_(std::move(tuple)) {}
  explicit TupleRef(std::shared_ptr<const SpilledTuple> spilled) : form_(std::move(spilled)) {}

  uint64_t id() const;
  TuplePtr Load() const;

 private:
  std::variant<TuplePtr, std::shared_ptr<const SpilledTuple>> form_;
};

class Record {
 public:
  Record(TuplePtr tuple, uint64_t bytes)
      : id_(tuple->id()), bytes_(bytes), form_(std::move(tuple)) {}

  uint64_t id() const { return id_; }
  // Its footprint.
  uint64_t bytes() const { return bytes_; }
  // Valid until Pack or Spill.
  absl::string_view key() const;
  TuplePtr tuple() const;
  // For matching: it may lack its body.
  TuplePtr head() const;
  TupleRef ref() const;
  // How much of it is on disk.
  uint64_t spilled_bytes() const;
  std::string Encode() const;

  // A large tuple stays as it is, since it would gain little and be slow to parse.
  void Pack();
  // It stays as it is if the disk has no room.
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
