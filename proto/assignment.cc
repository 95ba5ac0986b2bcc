#include "proto/assignment.h"

#include "proto/schema.h"

namespace encke::schema {
namespace {

// Version 1 of the store has one message for all kinds, so there only the key tells them apart.
template <typename Message>
bool HasBody(const v1::Tuple& tuple, WorkKind kind) {
  const bool is_version_1 = tuple.body().type_url().ends_with("/encke.v1.Assignment");
  return is_version_1 ? KindOfKey(tuple.key()) == kind : tuple.body().Is<Message>();
}

}  // namespace

Assignment AssignmentIn(const v1::Tuple& tuple) {
  if (HasBody<v1::MoveAssignment>(tuple, WorkKind::kBufferMove))
    return Body<v1::MoveAssignment>(tuple);
  if (HasBody<v1::DiscardAssignment>(tuple, WorkKind::kDiscard)) {
    return Body<v1::DiscardAssignment>(tuple);
  }
  if (HasBody<v1::RailCheckAssignment>(tuple, WorkKind::kRailCheck)) {
    return Body<v1::RailCheckAssignment>(tuple);
  }
  if (tuple.body().Is<v1::ReservationAssignment>()) return Body<v1::ReservationAssignment>(tuple);
  return Body<v1::JobAssignment>(tuple);
}

void AddAssignment(v1::Transaction& transaction, const std::string& key,
                   const Assignment& assignment, const std::string& worker) {
  const auto add = [&](const auto& body) {
    SetField(AddOut(transaction, kAssignment, key, body), "worker", worker);
  };
  std::visit(add, assignment);
}

std::string SpeculativeKey(const std::string& job_key) { return job_key + "^"; }

std::string PrefetchKey(const std::string& job_key) { return job_key + "+"; }

std::string MoveKey(const std::string& buffer_key, const std::string& destination) {
  return buffer_key + "@" + destination;
}

std::string DiscardKey(const std::string& worker) { return worker + "~"; }

std::string RailCheckKey(uint64_t term, uint64_t number) {
  return std::to_string(term) + "." + std::to_string(number) + "?";
}

std::string ReservationKey(const std::string& context_key, uint64_t epoch) {
  return context_key + "!" + std::to_string(epoch);
}

std::string ContextKeyOf(const std::string& key) { return key.substr(0, key.find('!')); }

WorkKind KindOfKey(const std::string& key) {
  if (key.find('!') != std::string::npos) return WorkKind::kReservation;
  if (key.find('@') != std::string::npos) return WorkKind::kBufferMove;
  if (key.ends_with('?')) return WorkKind::kRailCheck;
  if (key.ends_with('+')) return WorkKind::kPrefetch;
  return key.ends_with('~') ? WorkKind::kDiscard : WorkKind::kAttempt;
}

std::string JobKeyOf(const std::string& key) {
  return key.ends_with('^') || key.ends_with('+') ? key.substr(0, key.size() - 1) : key;
}

}  // namespace encke::schema
