// Classifies the changes that observers of the tuple space receive.
#pragma once

#include "tuplespace/space.h"

namespace encke::broker {

inline bool Written(const tuplespace::Change& change) { return change.kind == v1::Change::WRITTEN; }

// The tuple was removed or has expired, even if a replacement follows.
inline bool Left(const tuplespace::Change& change) {
  return change.kind == v1::Change::REMOVED || change.kind == v1::Change::EXPIRED;
}

// The tuple was removed or has expired, and no replacement follows.
inline bool Gone(const tuplespace::Change& change) { return Left(change) && !change.replaced; }

}  // namespace encke::broker
