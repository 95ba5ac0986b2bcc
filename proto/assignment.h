// The `assignment` tuple: one piece of work for one worker.
#pragma once

#include <string>
#include <variant>

#include "encke/v1/context.pb.h"
#include "encke/v1/job.pb.h"
#include "encke/v1/tuples.pb.h"

namespace encke::schema {

// The tuple's body is one of these messages, and its type URL says which.
using Assignment = std::variant<v1::JobAssignment, v1::MoveAssignment, v1::DiscardAssignment,
                                v1::RailCheckAssignment, v1::ReservationAssignment>;
Assignment AssignmentIn(const v1::Tuple& tuple);

// Adds an assignment for this worker's standing take to match.
void AddAssignment(v1::Transaction& transaction, const std::string& key,
                   const Assignment& assignment, const std::string& worker);

// The `report`, `transfer` and `input-wait` tuples that answer an assignment share its key. A job's
// primary attempt has the job's own key. Every other key contains a character that no name may
// have, so that two kinds of work never share one.
std::string SpeculativeKey(const std::string& job_key);
std::string PrefetchKey(const std::string& job_key);
std::string MoveKey(const std::string& buffer_key, const std::string& destination);
std::string DiscardKey(const std::string& worker);
std::string RailCheckKey(uint64_t term, uint64_t number);
std::string ReservationKey(const std::string& context_key, uint64_t epoch);

// The work that such a key stands for, by which the broker routes a worker's answers.
enum class WorkKind { kAttempt, kPrefetch, kBufferMove, kDiscard, kRailCheck, kReservation };
WorkKind KindOfKey(const std::string& key);
// The key of the job that an attempt or a prefetch is for. Any other key is returned as it is.
std::string JobKeyOf(const std::string& key);
// The key of the context that a ReservationKey is for.
std::string ContextKeyOf(const std::string& key);

}  // namespace encke::schema
