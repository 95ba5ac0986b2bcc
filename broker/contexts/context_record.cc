#include "broker/contexts/context_record.h"

namespace encke::broker {

std::optional<v1::Context> FindContext(const tuplespace::Space& space, const std::string& key) {
  const tuplespace::TuplePtr tuple = space.Find(schema::kContext, key);
  v1::Context context;
  if (!tuple || !tuple->body().UnpackTo(&context)) return std::nullopt;
  return context;
}

void AddContext(const v1::Context& context, v1::Transaction& transaction) {
  schema::AddPut(transaction, schema::kContext, KeyOf(context), context);
}

void Close(const std::optional<v1::Failure>& failure, absl::Time now, v1::Context& context) {
  context.set_state(v1::Context::CLOSED);
  if (failure) {
    *context.mutable_failure() = *failure;
    const bool cancelled = failure->kind() == v1::Failure::CANCELLED;
    context.set_state(cancelled ? v1::Context::CANCELLED : v1::Context::FAILED);
  }
  context.set_closed_unix_us(absl::ToUnixMicros(now));
  context.clear_blocked();
  context.mutable_request()->clear_needs();
}

v1::Context Describe(v1::Context context) {
  context.clear_decisions();
  context.clear_request();
  context.clear_reservation();
  context.clear_usage();
  context.clear_abandoned();
  context.clear_hardware();
  return context;
}

}  // namespace encke::broker
