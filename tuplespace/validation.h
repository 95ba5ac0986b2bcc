// The limits of a space, and the checks that need none of its state.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/units.h"
#include "encke/v1/tuples.pb.h"

namespace encke::tuplespace {

// This applies to a type, a key and a field's name.
inline constexpr uint64_t kMaxNameBytes = 512;
inline constexpr uint64_t kMaxTextBytes = 4 * kKiB;
inline constexpr uint64_t kMaxTupleBytes = 48 * kMiB;
// This applies to a tuple's fields and to a template's conditions.
inline constexpr int kMaxFields = 64;
inline constexpr int kMaxOperations = 1024;
inline constexpr size_t kMaxLeases = 1'000'000;
inline constexpr absl::Duration kMinTtl = absl::Milliseconds(100);
inline constexpr absl::Duration kMaxTtl = absl::Hours(24);

// Each gives INVALID_ARGUMENT with the cause.
absl::Status CheckTuple(const v1::Tuple& tuple);
absl::Status CheckTemplate(const v1::Template& pattern);
absl::Status CheckTransaction(const v1::Transaction& transaction);
absl::Status CheckTtl(absl::Duration ttl);
// Converts a number of seconds from a request, which must be from 0 to kMaxTtl.
absl::StatusOr<absl::Duration> CheckSeconds(absl::string_view what, double seconds);

// The memory that a tuple takes in a space, with an allowance for its objects and index entries.
inline constexpr uint64_t kTupleOverheadBytes = 256;
uint64_t Footprint(const v1::Tuple& tuple);

}  // namespace encke::tuplespace
