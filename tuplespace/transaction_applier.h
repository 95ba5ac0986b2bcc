// Applies one transaction to a space, atomically. Private to space.cc.
#pragma once

#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "tuplespace/space.h"
#include "tuplespace/validation.h"

namespace encke::tuplespace {

// Changes the tuples at once, so that later operations see earlier ones, and keeps an undo log.
// Observers and the store learn of the steps only on Commit.
class TransactionApplier {
 public:
  TransactionApplier(Space& space, const ReplyBudget& budget, int64_t& fields_left)
      : space_(space),
        budget_(budget),
        fields_left_(fields_left),
        first_id_counter_(space.id_counter_) {}

  absl::Status Run(v1::Operation& operation) {
    outcome_.results.emplace_back();
    if (operation.has_out()) return Out(*operation.mutable_out());
    if (operation.has_rd()) return Gather(operation.rd(), /*even_taken=*/true);
    if (operation.has_in()) return In(operation.in());
    return Settle(operation.settle());
  }

  Space::Outcome Commit() {
    for (Step& step : steps_) space_.Publish(std::move(step.change), step.bytes);
    return std::move(outcome_);
  }

  void Undo() {
    for (; !steps_.empty(); steps_.pop_back()) {
      const Step& step = steps_.back();
      fields_left_ -= kIndexingCost * (1 + step.change.tuple->fields_size());
      if (step.change.kind != v1::Change::REMOVED) space_.Extract(step.change.tuple->id());
      if (step.before) space_.Insert({step.before, step.bytes});
    }
    for (auto& [source, moved] : moved_) {
      moved->clear_id();
      source->Swap(moved.get());
    }
    space_.id_counter_ = first_id_counter_;
  }

 private:
  // Adding a field to the indexes and removing it again costs as much as examining this many.
  static constexpr int kIndexingCost = 8;

  struct Step {
    Change change;
    // The tuple before this step. Null if the step wrote a new tuple.
    TuplePtr before;
    uint64_t bytes = 0;
  };

  std::vector<TuplePtr>& result() { return outcome_.results.back(); }

  Change& Remove(uint64_t id) {
    const Space::Entry entry = space_.Extract(id);
    steps_.push_back({{v1::Change::REMOVED, entry.tuple}, entry.tuple, entry.bytes});
    return steps_.back().change;
  }

  absl::Status Out(v1::Out& out) {
    v1::Tuple& source = *out.mutable_tuple();
    if (source.lease() != 0) ENCKE_TRY(space_.CheckLease(source.lease()));
    if (const TuplePtr old = space_.Find(source.type(), source.key(), source.owner())) {
      if (!out.replace()) {
        return absl::AlreadyExistsError(absl::StrCat("a '", Printable(source.type()),
                                                     "' tuple with key '", Printable(source.key()),
                                                     "' exists; replace it or use another key"));
      }
      Remove(old->id()).replaced = true;
    }
    ENCKE_ASSIGN(const uint64_t id, space_.NextId());
    auto tuple = std::make_shared<v1::Tuple>(std::move(source));
    moved_.emplace_back(&source, tuple);
    tuple->set_id(id);
    tuple->clear_taken_by();
    const uint64_t bytes = Footprint(*tuple);
    space_.Insert({tuple, bytes});
    steps_.push_back({{v1::Change::WRITTEN, tuple}, nullptr, bytes});
    result().push_back(std::move(tuple));
    return absl::OkStatus();
  }

  // Makes the matches that fit the budget this operation's result.
  absl::Status Gather(const v1::Match& match, bool even_taken) {
    const uint64_t room_bytes = budget_.soft_bytes - std::min(budget_.soft_bytes, reply_bytes_);
    const uint64_t more_than_fit = room_bytes / kTupleOverheadBytes + 2;
    const uint64_t limit = std::clamp<uint64_t>(match.limit(), 1, more_than_fit);
    const std::vector<const Record*> matches =
        space_.Select(match.template_(), limit, even_taken, fields_left_);
    if (fields_left_ < 0) return absl::ResourceExhaustedError("the search is too long");
    if (matches.empty() && !match.optional()) {
      const std::string& type = match.template_().type();
      return absl::NotFoundError(type.empty()
                                     ? "no tuple matches"
                                     : absl::StrCat("no '", Printable(type), "' tuple matches"));
    }
    for (size_t i = 0; i < matches.size(); ++i) {
      const uint64_t total_bytes = reply_bytes_ + matches[i]->bytes();
      if (i > 0 && total_bytes > budget_.soft_bytes) {
        outcome_.truncated.push_back(static_cast<int>(outcome_.results.size()) - 1);
        break;
      }
      if (total_bytes > budget_.hard_bytes) {
        return absl::ResourceExhaustedError(absl::StrCat(
            "the reply would pass ", FormatBytes(budget_.hard_bytes), "; split the transaction"));
      }
      reply_bytes_ = total_bytes;
      result().push_back(matches[i]->tuple());
    }
    return absl::OkStatus();
  }

  absl::Status In(const v1::Match& match) {
    if (match.lease() != 0) ENCKE_TRY(space_.CheckLease(match.lease()));
    ENCKE_TRY(Gather(match, match.even_taken()));
    for (TuplePtr& tuple : result()) {
      const uint64_t id = tuple->id();
      if (match.lease() == 0) {
        Remove(id);
        continue;
      }
      Space::Entry original = space_.Reassign(id, match.lease());
      tuple = space_.tuples_.at(id).tuple();
      steps_.push_back({{v1::Change::TAKEN, tuple}, std::move(original.tuple), original.bytes});
    }
    return absl::OkStatus();
  }

  absl::Status Settle(const v1::Settle& settle) {
    ENCKE_TRY(space_.CheckLease(settle.lease()));
    if (!space_.leases_.at(settle.lease()).held.contains(settle.id())) {
      return absl::FailedPreconditionError(absl::StrCat("lease ", settle.lease(),
                                                        " does not hold tuple ", settle.id(),
                                                        "; it may have been settled or recalled"));
    }
    Change& change = Remove(settle.id());
    change.settled = true;
    result().push_back(change.tuple);
    return absl::OkStatus();
  }

  Space& space_;
  const ReplyBudget& budget_;
  int64_t& fields_left_;
  const uint64_t first_id_counter_;
  std::vector<Step> steps_;
  // For each written tuple, the place in the transaction that Undo must move it back to.
  std::vector<std::pair<v1::Tuple*, std::shared_ptr<v1::Tuple>>> moved_;
  uint64_t reply_bytes_ = 0;
  Space::Outcome outcome_;
};

}  // namespace encke::tuplespace
