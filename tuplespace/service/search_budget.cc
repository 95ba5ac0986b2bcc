#include "tuplespace/service/search_budget.h"

#include "absl/strings/str_cat.h"
#include "tuplespace/service/reply_stream.h"

namespace encke::tuplespace {

int64_t& SearchBudget::FieldsLeft(const std::string& owner) {
  const auto whole = static_cast<int64_t>(fields_.value());
  if (owner.empty()) return left_for_others_ = whole;
  return left_by_client_.try_emplace(owner, whole).first->second;
}

absl::StatusOr<Space::Outcome> SearchBudget::Attempt(Space& space, const rpc::Identity& who,
                                                     v1::Transaction& transaction) {
  int64_t& fields_left = FieldsLeft(who.is_client() ? who.user : "");
  if (fields_left < 0) return Refusal();
  absl::StatusOr<Space::Outcome> outcome = space.Attempt(transaction, kReplyBudget, fields_left);
  if (fields_left < 0 && absl::IsResourceExhausted(outcome.status())) return Refusal();
  return outcome;
}

absl::Status SearchBudget::Refusal() const {
  return absl::ResourceExhaustedError(absl::StrCat(
      "the fields that your templates examine at once are past ", fields_.Describe(),
      "; match on a key or an equality, or have fewer watches and waiting operations"));
}

}  // namespace encke::tuplespace
