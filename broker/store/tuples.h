// Shorthands for the simplest reads and writes of the tuple space.
#pragma once

#include "broker/scheduler/core.h"
#include "proto/schema.h"

namespace encke::broker {

inline std::vector<tuplespace::TuplePtr> AllOfType(const tuplespace::Space& space,
                                                   const char* type) {
  v1::Template pattern;
  pattern.set_type(type);
  return space.Read(pattern, SIZE_MAX);
}

// Unset if there is no such tuple.
template <typename Message>
std::optional<Message> FindBody(const tuplespace::Space& space, const char* type,
                                const std::string& key) {
  const tuplespace::TuplePtr tuple = space.Find(type, key);
  return tuple ? std::optional(schema::Body<Message>(*tuple)) : std::nullopt;
}

inline void PutTuple(Core& core, const char* type, const std::string& key,
                     const google::protobuf::Message& body) {
  v1::Transaction transaction;
  schema::AddPut(transaction, type, key, body);
  core.Commit(std::move(transaction));
}

inline void RemoveTuple(Core& core, const char* type, const std::string& key) {
  v1::Transaction transaction;
  schema::AddRemove(transaction, type, key);
  core.Commit(std::move(transaction));
}

}  // namespace encke::broker
