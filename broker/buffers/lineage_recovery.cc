#include "broker/buffers/lineage_recovery.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/ids.h"
#include "broker/changes.h"
#include "broker/requests.h"
#include "proto/failure.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

// Bounds the chain of recipes behind one buffer, and so the work of recomputing it.
constexpr uint32_t kMaxDepth = 4096;
// Time for a worker that restarts to bring its buffers back.
constexpr absl::Duration kReturnTimeout = absl::Seconds(5);
constexpr double kRecomputeDeviceTimeoutSeconds = 30;

std::string WhyGone(const v1::Buffer& buffer) {
  if (!buffer.array().has_buffer()) return "it was dropped, and cannot be computed again";
  const std::string lost = "it was lost with its worker or damaged on its disk, and ";
  if (buffer.job().empty())
    return lost + "no job made it: start that worker again, or put it again";
  if (buffer.depth() > kMaxDepth) {
    return absl::StrCat(lost, "a chain of over ", kMaxDepth, " jobs is not run again");
  }
  return lost + "job " + buffer.job() +
         " cannot run again, since its inputs came straight from a client";
}

v1::Failure CauseOf(const v1::Request& request, const v1::Failure& failure) {
  if (!request.repeats().empty()) {
    return schema::MakeFailure(v1::Failure::INPUT,
                               absl::StrCat("job ", request.repeats(), " did not run again (as ",
                                            request.id(), "): ", failure.message()));
  }
  const bool cancelled = failure.kind() == v1::Failure::CANCELLED;
  return schema::MakeFailure(
      cancelled ? v1::Failure::CANCELLED : v1::Failure::INPUT,
      absl::StrCat("job ", request.id(), cancelled ? " was " : " failed: ", failure.message()));
}

v1::Failure Diverged(const v1::Request& recomputation) {
  return schema::MakeFailure(
      v1::Failure::INPUT,
      absl::StrCat("job ", recomputation.repeats(), " gave other values when it ran again (as ",
                   recomputation.id(),
                   "), and those would contradict what its first run gave; its ",
                   "kernel is not deterministic, so submit it again as a new job"));
}

}  // namespace

void LineageRecovery::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() != schema::kBuffer) return;
  if (Gone(change)) ended_consumers_.erase(tuple.key());
  if (Written(change) && !space_.Inherited(tuple) && !catalog_.Find(tuple.key())->made()) {
    ended_consumers_.try_emplace(tuple.key(), 0);
  }
}

void LineageRecovery::NoteEnded(const v1::Request& request) {
  if (!request.repeats().empty()) return;
  const std::vector<std::string> inputs = InputsOf(request);
  for (const std::string& key : std::set(inputs.begin(), inputs.end())) {
    if (const auto ended = ended_consumers_.find(key); ended != ended_consumers_.end())
      ++ended->second;
  }
}

bool LineageRecovery::MayChange(const v1::Buffer& buffer) const {
  const auto ended = ended_consumers_.find(KeyOf(buffer));
  if (buffer.observed() || ended == ended_consumers_.end()) return false;
  if (ended->second == 0) return true;
  // A dropped intermediate buffer may change if it is needed only to recompute its one consumer,
  // since that consumer's products are checked in turn.
  const auto is_recomputation = [&](const std::string& key) {
    const tuplespace::TuplePtr request = space_.Find(schema::kRequest, key);
    return request && !schema::Body<v1::Request>(*request).repeats().empty();
  };
  return ended->second == 1 && !buffer.held() &&
         std::ranges::all_of(catalog_.ConsumersOf(buffer), is_recomputation);
}

tuplespace::TuplePtr LineageRecovery::RecipeOf(const v1::Buffer& buffer) const {
  return space_.Find(schema::kRecipe, schema::JobKey(buffer.user(), buffer.job()));
}

std::optional<InputBlocker> LineageRecovery::Examine(const std::string& key, int64_t since_unix_us,
                                                     absl::Time now) const {
  const auto gone = [&](const std::string& why) {
    const std::string cause = "buffer " + key.substr(key.find('/') + 1) + " is gone: " + why;
    return InputBlocker{"is gone: " + why, schema::MakeFailure(v1::Failure::INPUT, cause)};
  };
  const v1::Buffer* buffer = catalog_.Find(key);
  if (buffer == nullptr) return gone("it was dropped");
  switch (catalog_.StateOf(*buffer)) {
    case v1::Buffer::READY:
      return std::nullopt;
    case v1::Buffer::PENDING:
      return InputBlocker{buffer->made() ? "is being computed again by job " + buffer->maker()
                                         : "is yet to be made by job " + buffer->maker()};
    case v1::Buffer::STORED:
      return InputBlocker{"is to be fetched from the brokers' store by a worker"};
    case v1::Buffer::FAILED:
      return InputBlocker{"was never made: " + buffer->failure().message(), buffer->failure()};
    default:
      break;
  }
  if (RecipeOf(*buffer)) {
    if (!buffer->has_failure() || buffer->failed_unix_us() < since_unix_us) {
      return InputBlocker{"is to be computed again"};
    }
    return InputBlocker{"is gone, and could not be computed again: " + buffer->failure().message(),
                        buffer->failure()};
  }
  const auto missing = missing_.find(key);
  if (buffer->array().has_buffer() && (missing == missing_.end() || now < missing->second)) {
    return InputBlocker{"was lost with its worker, which may yet return"};
  }
  return gone(WhyGone(*buffer));
}

std::optional<InputBlocker> LineageRecovery::Require(const std::string& key, int64_t since_unix_us,
                                                     absl::Time now) {
  std::optional<InputBlocker> blocker = Examine(key, since_unix_us, now);
  if (!blocker) missing_.erase(key);
  if (!blocker || blocker->cause) return blocker;
  const v1::Buffer& buffer = *catalog_.Find(key);
  if (!buffer.maker().empty()) return blocker;
  if (catalog_.IsInStore(buffer)) {
    to_fetch_.insert(key);
  } else if (const tuplespace::TuplePtr recipe = RecipeOf(buffer)) {
    to_recompute_.insert(recipe->key());
  } else {
    missing_.try_emplace(key, now + kReturnTimeout);
  }
  return blocker;
}

void LineageRecovery::MarkOverdueDirty(absl::Time now) {
  for (const auto& [key, until] : missing_) {
    if (until <= now) catalog_.MarkDirty(key);
  }
}

std::vector<v1::Transaction> LineageRecovery::Step(absl::Time now) {
  std::erase_if(missing_, [&](const auto& entry) { return entry.second <= now; });
  std::vector<v1::Transaction> transactions;
  for (const std::string& key : std::exchange(to_recompute_, {})) {
    if (const auto recipe = space_.Find(schema::kRecipe, key))
      Recompute(*recipe, now, transactions);
  }
  return transactions;
}

absl::Time LineageRecovery::NextStep() const {
  absl::Time next = absl::InfiniteFuture();
  for (const auto& [key, until] : missing_) next = std::min(next, until);
  return next;
}

void LineageRecovery::Recompute(const v1::Tuple& recipe, absl::Time now,
                                std::vector<v1::Transaction>& out) const {
  auto request = schema::Body<v1::Request>(recipe);
  request.set_repeats(request.id());
  request.set_id("redo-" +
                 Digest(absl::StrCat(recipe.key(), " ", space_.term(), " ", space_.change_count()))
                     .substr(20));
  request.set_submitted_unix_us(absl::ToUnixMicros(now));
  request.set_device_timeout_seconds(kRecomputeDeviceTimeoutSeconds);
  request.clear_digest();
  request.clear_kept();
  request.clear_taken();
  request.clear_relay_reason();
  for (v1::Binding& binding : *request.mutable_call()->mutable_bindings()) binding.clear_returned();

  v1::Transaction transaction;
  for (const v1::Product& product : std::exchange(*request.mutable_products(), {})) {
    const std::string key = schema::JobKey(request.user(), product.buffer());
    const v1::Buffer* lost = catalog_.Find(key);
    if (lost == nullptr || catalog_.StateOf(*lost) != v1::Buffer::LOST ||
        !catalog_.IsNeeded(*lost)) {
      continue;
    }
    *request.add_products() = product;
    v1::Buffer buffer = *lost;
    buffer.set_maker(request.id());
    schema::AddPut(transaction, schema::kBuffer, key, buffer);
  }
  if (request.products().empty()) return;
  AddRequest(request, 0, transaction);
  out.push_back(std::move(transaction));
}

void LineageRecovery::RecordProducts(const v1::Request& request, const v1::Tuple& tuple,
                                     const v1::Report& report,
                                     const std::optional<v1::Failure>& cause, absl::Time now,
                                     v1::Transaction& transaction) const {
  if (request.products().empty()) return;
  uint32_t depth = 1;
  for (const std::string& key : InputsOf(request)) {
    if (const v1::Buffer* input = catalog_.Find(key)) depth = std::max(depth, input->depth() + 1);
  }
  bool is_first = false;
  for (int i = 0; i < request.products_size(); ++i) {
    const std::string key = schema::JobKey(request.user(), request.products(i).buffer());
    const v1::Buffer* pending = catalog_.Find(key);
    if (pending == nullptr || pending->maker() != request.id()) continue;
    v1::Buffer buffer = *pending;
    buffer.clear_maker();
    buffer.clear_failure();
    if (report.has_failure()) {
      *buffer.mutable_failure() = cause.value_or(CauseOf(request, report.failure()));
      buffer.set_failed_unix_us(absl::ToUnixMicros(now));
    } else if (!catalog_.WorkersWith(buffer).empty()) {
      // The lost copy has come back, and jobs may have used it already.
    } else if (!buffer.array().checksum().empty() &&
               buffer.array().checksum() != report.products(i).checksum() && !MayChange(buffer)) {
      *buffer.mutable_failure() = Diverged(request);
      buffer.set_failed_unix_us(absl::ToUnixMicros(now));
    } else {
      buffer.mutable_array()->set_buffer(report.products(i).buffer());
      buffer.mutable_array()->set_checksum(report.products(i).checksum());
      is_first = !buffer.made();
      buffer.set_made(true);
      if (is_first) {
        buffer.set_depth(std::min(depth, kMaxDepth + 1));
        buffer.set_observed(request.products_size() > 1 || !report.outputs().empty() ||
                            !report.printed().empty());
      }
    }
    schema::AddPut(transaction, schema::kBuffer, key, buffer);
  }
  if (!is_first || depth > kMaxDepth || ClientSendsInputs(request)) return;
  v1::Tuple& recipe = *transaction.add_operations()->mutable_out()->mutable_tuple();
  recipe.set_type(schema::kRecipe);
  recipe.set_key(tuple.key());
  *recipe.mutable_fields() = tuple.fields();
  *recipe.mutable_body() = tuple.body();
}

}  // namespace encke::broker
