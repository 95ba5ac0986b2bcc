// Reads and changes the body of a `device-context` tuple.
#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "encke/v1/context.pb.h"
#include "proto/schema.h"
#include "tuplespace/space.h"

namespace encke::broker {

std::optional<v1::Context> FindContext(const tuplespace::Space& space, const std::string& key);
void AddContext(const v1::Context& context, v1::Transaction& transaction);

inline std::string KeyOf(const v1::Context& context) {
  return schema::JobKey(context.user(), context.id());
}

inline bool IsOpen(const v1::Context& context) { return context.state() <= v1::Context::ACTIVE; }

// Whether a worker has an assignment for the context. That outlasts its closing by one step.
inline bool IsReserved(const v1::Context& context) {
  return !context.reservation().device().empty() && !context.reservation().has_ended();
}

// The context has failed if there is a `failure`, and was cancelled if that is CANCELLED.
void Close(const std::optional<v1::Failure>& failure, absl::Time now, v1::Context& context);

// What users are shown: the context without the broker's own fields, and without its decisions.
v1::Context Describe(v1::Context context);

}  // namespace encke::broker
