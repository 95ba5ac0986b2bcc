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

// Like schema::Body, but all the observers of a change share one parse. The result is valid until
// the next call for this type of message.
template <typename Message>
const Message& SharedBody(const tuplespace::TuplePtr& tuple) {
  thread_local tuplespace::TuplePtr parsed;
  thread_local Message body;
  if (std::exchange(parsed, tuple) != tuple) body.ParseFromString(tuple->body().value());
  return body;
}

}  // namespace encke::broker
