#pragma once

#include "tuplespace/space.h"

namespace encke::broker {

inline bool Written(const tuplespace::Change& change) { return change.kind == v1::Change::WRITTEN; }

// Removed or expired, even if a replacement follows.
inline bool Left(const tuplespace::Change& change) {
  return change.kind == v1::Change::REMOVED || change.kind == v1::Change::EXPIRED;
}

// Left, with nothing in its place.
inline bool Gone(const tuplespace::Change& change) { return Left(change) && !change.replaced; }

}  // namespace encke::broker
