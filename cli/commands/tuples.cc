#include <algorithm>

#include "base/clock.h"
#include "base/files.h"
#include "base/status.h"
#include "base/units.h"
#include "cli/commands/commands.h"
#include "cli/input/connect.h"
#include "cli/input/flag_values.h"
#include "cli/input/tuple_text.h"
#include "cli/output/json.h"
#include "cli/output/words.h"

namespace encke::cli {
namespace {

constexpr uint64_t kPageTuples = 1000;
constexpr uint64_t kMaxTransactionFileBytes = 16 * kMiB;

using Tuples = std::vector<v1::Tuple>;

absl::Status CheckTupleText(const TupleFlags& flags) {
  ENCKE_TRY(CheckUtf8("the type", flags.type));
  ENCKE_TRY(CheckUtf8("--key", flags.key));
  for (const std::string& term : flags.terms) ENCKE_TRY(CheckUtf8("the field", term));
  if (flags.type.find_first_of("=<>") != std::string::npos) {
    return Invalid("a type must come before '", flags.type, "'; in a template, '*' is any type");
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Template> TemplateFrom(const TupleFlags& flags) {
  ENCKE_TRY(CheckTupleText(flags));
  v1::Template pattern;
  if (flags.type != "*") pattern.set_type(flags.type);
  pattern.set_key(flags.key);
  for (const std::string& term : flags.terms) {
    ENCKE_ASSIGN(*pattern.add_conditions(), ParseCondition(term));
  }
  if (flags.id) {
    ENCKE_ASSIGN(const uint64_t id, PositiveFlag("--id", *flags.id));
    pattern.set_id(id);
  }
  return pattern;
}

// The lease that --lease names or that --ttl asks for; 0 with neither.
absl::StatusOr<uint64_t> LeaseFrom(const TupleFlags& flags, client::Client& pool) {
  if (flags.lease) return PositiveFlag("the lease", *flags.lease);
  if (!flags.ttl) return 0;
  ENCKE_ASSIGN(const absl::Duration ttl, DurationFlag("--ttl", *flags.ttl));
  v1::LeaseRequest request;
  request.set_ttl_seconds(absl::ToDoubleSeconds(ttl));
  ENCKE_ASSIGN(const v1::LeaseReply reply, pool.Lease(request));
  return reply.lease();
}

absl::StatusOr<uint64_t> LimitFrom(const TupleFlags& flags, uint64_t otherwise) {
  return flags.limit ? PositiveFlag("--limit", *flags.limit) : otherwise;
}

absl::StatusOr<absl::Duration> WaitFrom(const TupleFlags& flags, absl::Duration otherwise) {
  return flags.wait ? DurationFlag("--wait", *flags.wait) : otherwise;
}

// The result of a transaction of one operation.
absl::StatusOr<v1::Tuples> OnlyResult(client::Client& pool, const v1::Transaction& transaction) {
  ENCKE_ASSIGN(v1::TransactionReply reply, pool.Transact(transaction));
  if (reply.results_size() != 1) return absl::InternalError("the broker's reply has no result");
  return std::move(*reply.mutable_results(0));
}

void PrintTuples(const Tuples& tuples, const CommonFlags& flags) {
  if (flags.json) return Print(TuplesJson(tuples));
  for (const v1::Tuple& tuple : tuples) Print(TupleLine(tuple) + "\n");
}

// Adds matches a page at a time, so that `found` keeps those that were taken before an error.
absl::Status Collect(client::Client& pool, v1::Transaction& transaction, v1::Match& match,
                     uint64_t limit, Tuples& found) {
  while (found.size() < limit) {
    match.set_limit(std::min(limit - found.size(), kPageTuples));
    ENCKE_ASSIGN(const v1::Tuples page, OnlyResult(pool, transaction));
    found.insert(found.end(), page.tuples().begin(), page.tuples().end());
    const bool full = page.truncated() || page.tuples_size() == static_cast<int>(match.limit());
    if (page.tuples().empty() || !full) break;
    match.set_optional(true);
    match.mutable_template_()->set_after_id(found.back().id());
  }
  return absl::OkStatus();
}

Outcome MatchTuples(const Flags& flags, bool take) {
  v1::Transaction transaction;
  v1::Operation& operation = *transaction.add_operations();
  v1::Match& match = take ? *operation.mutable_in() : *operation.mutable_rd();
  ENCKE_ASSIGN(*match.mutable_template_(), TemplateFrom(flags.tuples));
  ENCKE_ASSIGN(const uint64_t limit, LimitFrom(flags.tuples, flags.tuples.all ? UINT64_MAX : 1));
  ENCKE_ASSIGN(const absl::Duration wait, WaitFrom(flags.tuples, absl::ZeroDuration()));
  transaction.set_wait_seconds(absl::ToDoubleSeconds(wait));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const uint64_t lease, LeaseFrom(flags.tuples, pool));
  match.set_lease(lease);

  Tuples found;
  const absl::Status status = Collect(pool, transaction, match, limit, found);
  if (found.empty() && !absl::IsNotFound(status)) ENCKE_TRY(status);
  PrintTuples(found, flags.common);
  if (!found.empty() && status.ok()) return ExitStatus::kDone;
  Remark(found.empty() ? "No tuple matches.\n" : absl::StrCat("encke: ", status.message(), "\n"));
  return found.empty() ? ExitStatus::kFailed : ExitStatusOf(status);
}

}  // namespace

Outcome WriteTuple(const Flags& flags) {
  ENCKE_TRY(CheckTupleText(flags.tuples));
  v1::Transaction transaction;
  v1::Out& out = *transaction.add_operations()->mutable_out();
  out.set_replace(flags.tuples.replace);
  v1::Tuple& tuple = *out.mutable_tuple();
  tuple.set_type(flags.tuples.type);
  tuple.set_key(flags.tuples.key);
  for (const std::string& term : flags.tuples.terms) {
    ENCKE_ASSIGN(*tuple.add_fields(), ParseField(term));
  }
  if (flags.tuples.body) ENCKE_TRY(SetTextBody(*flags.tuples.body, tuple));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const uint64_t lease, LeaseFrom(flags.tuples, pool));
  tuple.set_lease(lease);
  ENCKE_ASSIGN(const v1::Tuples written, OnlyResult(pool, transaction));
  if (!written.tuples().empty()) tuple.set_id(written.tuples(0).id());
  PrintTuples({tuple}, flags.common);
  return ExitStatus::kDone;
}

Outcome ReadTuples(const Flags& flags) { return MatchTuples(flags, /*take=*/false); }

Outcome TakeTuples(const Flags& flags) { return MatchTuples(flags, /*take=*/true); }

Outcome WatchTuples(const Flags& flags) {
  v1::Subscription subscription;
  ENCKE_ASSIGN(*subscription.mutable_template_(), TemplateFrom(flags.tuples));
  subscription.set_existing(flags.tuples.existing);
  ENCKE_ASSIGN(uint64_t left, LimitFrom(flags.tuples, UINT64_MAX));
  ENCKE_ASSIGN(const absl::Duration wait, WaitFrom(flags.tuples, absl::InfiniteDuration()));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  const auto show = [&](const v1::Change& change) {
    Print(flags.common.json
              ? ChangeJson(change)
              : absl::StrCat(Word(change.kind()), " ", TupleLine(change.tuple()), "\n"));
    return --left > 0 && OutputStatus().ok();
  };
  const absl::Status status = pool.Watch(subscription, show, After(wait));
  if (!absl::IsDeadlineExceeded(status)) {
    ENCKE_TRY(status);
  } else if (flags.tuples.limit) {
    Remark(absl::StrCat("The time ran out with ", Counted(left, "change"), " still to come.\n"));
    return ExitStatus::kFailed;
  }
  return ExitStatus::kDone;
}

Outcome SettleTuple(const Flags& flags) {
  ENCKE_ASSIGN(const uint64_t id, PositiveFlag("the tuple", *flags.tuples.id));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const uint64_t lease, LeaseFrom(flags.tuples, pool));
  v1::Transaction transaction;
  v1::Settle& settle = *transaction.add_operations()->mutable_settle();
  settle.set_id(id);
  settle.set_lease(lease);
  ENCKE_TRY(pool.Transact(transaction).status());
  if (flags.common.json) Print(NumberJson("settled", id));
  return ExitStatus::kDone;
}

Outcome ManageLease(const Flags& flags) {
  if (!flags.tuples.lease && !flags.tuples.ttl) {
    return Invalid("give --ttl to grant a lease, or the id of one to renew or --revoke");
  }
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const uint64_t lease, LeaseFrom(flags.tuples, pool));
  if (flags.tuples.lease) {
    v1::LeaseRequest request;
    request.set_lease(lease);
    request.set_revoke(flags.tuples.revoke);
    ENCKE_TRY(pool.Lease(request).status());
  }
  Print(flags.common.json ? NumberJson("lease", lease) : absl::StrCat(lease, "\n"));
  return ExitStatus::kDone;
}

Outcome ApplyTransaction(const Flags& flags) {
  ENCKE_ASSIGN(const std::string text, ReadFile(flags.tuples.file, kMaxTransactionFileBytes));
  ENCKE_ASSIGN(const v1::Transaction transaction, ParseTransaction(text));
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  const absl::StatusOr<v1::TransactionReply> reply = pool.Transact(transaction);
  if (absl::IsNotFound(reply.status())) return absl::AbortedError(reply.status().message());
  ENCKE_TRY(reply.status());
  Tuples tuples;
  for (const v1::Tuples& result : reply->results()) {
    tuples.insert(tuples.end(), result.tuples().begin(), result.tuples().end());
  }
  PrintTuples(tuples, flags.common);
  return ExitStatus::kDone;
}

}  // namespace encke::cli
