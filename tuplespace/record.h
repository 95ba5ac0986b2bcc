// One tuple as the space holds it: parsed while it is new, and then in its encoding, which takes
// a third of the memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>

#include "absl/strings/string_view.h"
#include "encke/v1/tuples.pb.h"

namespace encke::tuplespace {

// Tuples never change. Taking one replaces it with a copy that has the same id.
using TuplePtr = std::shared_ptr<const v1::Tuple>;

class Record {
 public:
  Record(TuplePtr tuple, uint64_t bytes)
      : id_(tuple->id()), bytes_(bytes), form_(std::move(tuple)) {}

  uint64_t id() const { return id_; }
  // Its footprint.
  uint64_t bytes() const { return bytes_; }
  // Valid until Pack.
  absl::string_view key() const;
  TuplePtr tuple() const;
  std::string Encode() const;

  // A large tuple stays as it is, since it would gain little and be slow to parse.
  void Pack();

 private:
  struct Packed {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): a string would be 24 bytes larger.
    std::unique_ptr<char[]> encoding;
    uint16_t size;
    uint16_t key_offset;
    uint16_t key_size;
  };

  uint64_t id_;
  uint64_t bytes_;
  std::variant<TuplePtr, Packed> form_;
};

}  // namespace encke::tuplespace
