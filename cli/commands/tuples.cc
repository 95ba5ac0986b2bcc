#include "cli/commands/tuples.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "base/clock.h"
#include "base/files.h"
#include "cli/commands/common.h"
#include "cli/input/tuple_text.h"

namespace encke::cli {
namespace {

constexpr char kTuplesFooter[] =
    R"(A value is true, false, an integer, a size such as 8GiB, a real, or else text.
Double quotes make it text. A condition is one of:
  FIELD=VALUE  'FIELD=*'  FIELD=LOW..HIGH  'FIELD>=VALUE' (also >, <= and <))";

constexpr uint64_t kPageTuples = 1000;
constexpr int kMaxLeaseTries = 5;
constexpr uint64_t kMaxTransactionFileBytes = 16 * kMiB;

using Tuples = std::vector<v1::Tuple>;

struct TupleFlags {
  std::string type;
  // Fields for out, and otherwise conditions.
  Words terms;
  std::string key;
  OptionalText id;
  OptionalText body;
  bool replace = false;

  OptionalText lease;
  OptionalText ttl;
  bool revoke = false;

  OptionalText wait;
  OptionalText limit;
  bool all = false;
  bool existing = false;

  std::string file = "/dev/stdin";
};

// A text body becomes a string, a known message type protobuf's JSON, and anything else base64.
Json BodyValue(const v1::Tuple& tuple) {
  if (!tuple.has_body()) return nullptr;
  if (const std::optional<std::string> text = TextBody(tuple)) return *text;
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  if (std::string text; MessageToJsonString(tuple.body(), &text, options).ok()) {
    Json known = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!known.is_discarded()) return known;
  }
  return {{"@type", tuple.body().type_url()}, {"base64", absl::Base64Escape(tuple.body().value())}};
}

Json TupleObject(const v1::Tuple& tuple) {
  const auto lease = [](uint64_t id) { return id == 0 ? Json() : Json(id); };
  return {{"id", tuple.id()},
          {"type", tuple.type()},
          {"key", OrNull(tuple.key())},
          {"fields", FieldsObject(tuple.fields())},
          {"lease", lease(tuple.lease())},
          {"taken_by", lease(tuple.taken_by())},
          {"body", BodyValue(tuple)}};
}

void PrintTuples(const Tuples& tuples, const CommonFlags& common) {
  if (common.json) return Print(TuplesJson(tuples));
  for (const v1::Tuple& tuple : tuples) Print(TupleLine(tuple) + "\n");
}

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

// Calls `use` with that lease. On a stalled host, one from --ttl may end before it is used, and the
// refused call has then changed nothing.
absl::Status WithLease(const TupleFlags& flags, client::Client& pool,
                       absl::FunctionRef<absl::Status(uint64_t)> use) {
  for (int tries = 1;; ++tries) {
    const absl::Time asked = Now();
    ENCKE_ASSIGN(const uint64_t lease, LeaseFrom(flags, pool));
    absl::Status status = use(lease);
    if (flags.lease || !flags.ttl || !absl::IsFailedPrecondition(status)) return status;
    ENCKE_ASSIGN(const absl::Duration ttl, DurationFlag("--ttl", *flags.ttl));
    if (Now() < asked + ttl || tries == kMaxLeaseTries) return status;
  }
}

// The result of a transaction of one operation.
absl::StatusOr<v1::Tuples> OnlyResult(client::Client& pool, const v1::Transaction& transaction) {
  ENCKE_ASSIGN(v1::TransactionReply reply, pool.Transact(transaction));
  if (reply.results_size() != 1) return absl::InternalError("the broker's reply has no result");
  return std::move(*reply.mutable_results(0));
}

// Adds matches a page at a time, so that `found` keeps those that were taken before an error.
absl::Status CollectMatches(client::Client& pool, v1::Transaction& transaction, v1::Match& match,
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

template <bool kTake>
Outcome MatchTuples(const CommonFlags& common, const TupleFlags& flags) {
  v1::Transaction transaction;
  v1::Operation& operation = *transaction.add_operations();
  v1::Match& match = kTake ? *operation.mutable_in() : *operation.mutable_rd();
  ENCKE_ASSIGN(*match.mutable_template_(), TemplateFrom(flags));
  uint64_t limit = flags.all ? UINT64_MAX : 1;
  ENCKE_TRY(SetIfGiven(limit, PositiveFlag, "--limit", flags.limit));
  absl::Duration wait = absl::ZeroDuration();
  ENCKE_TRY(SetIfGiven(wait, DurationFlag, "--wait", flags.wait));
  transaction.set_wait_seconds(absl::ToDoubleSeconds(wait));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  Tuples found;
  const absl::Status status = WithLease(flags, pool, [&](uint64_t lease) {
    // What was taken under a lease that has ended is back in the space.
    found.clear();
    match.clear_optional();
    match.mutable_template_()->clear_after_id();
    match.set_lease(lease);
    return CollectMatches(pool, transaction, match, limit, found);
  });
  if (found.empty() && !absl::IsNotFound(status)) ENCKE_TRY(status);
  PrintTuples(found, common);
  if (!found.empty() && status.ok()) return ExitStatus::kDone;
  PrintStderr(found.empty() ? "No tuple matches.\n"
                            : absl::StrCat("encke: ", status.message(), "\n"));
  return found.empty() ? ExitStatus::kFailed : ExitStatusOf(status);
}

Outcome WriteTuple(const CommonFlags& common, const TupleFlags& flags) {
  ENCKE_TRY(CheckTupleText(flags));
  v1::Transaction transaction;
  v1::Out& out = *transaction.add_operations()->mutable_out();
  out.set_replace(flags.replace);
  v1::Tuple& tuple = *out.mutable_tuple();
  tuple.set_type(flags.type);
  tuple.set_key(flags.key);
  for (const std::string& term : flags.terms) {
    ENCKE_ASSIGN(*tuple.add_fields(), ParseField(term));
  }
  if (flags.body) ENCKE_TRY(SetTextBody(*flags.body, tuple));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  const auto write = [&](uint64_t lease) {
    tuple.set_lease(lease);
    ENCKE_ASSIGN(const v1::Tuples written, OnlyResult(pool, transaction));
    if (!written.tuples().empty()) tuple.set_id(written.tuples(0).id());
    return absl::OkStatus();
  };
  ENCKE_TRY(WithLease(flags, pool, write));
  PrintTuples({tuple}, common);
  return ExitStatus::kDone;
}

Outcome WatchTuples(const CommonFlags& common, const TupleFlags& flags) {
  v1::Subscription subscription;
  ENCKE_ASSIGN(*subscription.mutable_template_(), TemplateFrom(flags));
  subscription.set_existing(flags.existing);
  uint64_t left = UINT64_MAX;
  ENCKE_TRY(SetIfGiven(left, PositiveFlag, "--limit", flags.limit));
  absl::Duration wait = absl::InfiniteDuration();
  ENCKE_TRY(SetIfGiven(wait, DurationFlag, "--wait", flags.wait));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  const auto show = [&](const v1::Change& change) {
    Print(common.json
              ? Dump({{"change", NameOf(change.kind())}, {"tuple", TupleObject(change.tuple())}})
              : absl::StrCat(NameOf(change.kind()), " ", TupleLine(change.tuple()), "\n"));
    return --left > 0 && OutputStatus().ok();
  };
  const absl::Status status = pool.Watch(subscription, show, After(wait));
  if (!absl::IsDeadlineExceeded(status)) {
    ENCKE_TRY(status);
  } else if (flags.limit) {
    PrintStderr(
        absl::StrCat("The time ran out with ", Counted(left, "change"), " still to come.\n"));
    return ExitStatus::kFailed;
  }
  return ExitStatus::kDone;
}

Outcome SettleTuple(const CommonFlags& common, const TupleFlags& flags) {
  ENCKE_ASSIGN(const uint64_t id, PositiveFlag("the tuple", *flags.id));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const uint64_t lease, LeaseFrom(flags, pool));
  v1::Transaction transaction;
  v1::Settle& settle = *transaction.add_operations()->mutable_settle();
  settle.set_id(id);
  settle.set_lease(lease);
  ENCKE_TRY(pool.Transact(transaction).status());
  if (common.json) Print(Dump({{"settled", id}}));
  return ExitStatus::kDone;
}

Outcome ManageLease(const CommonFlags& common, const TupleFlags& flags) {
  if (!flags.lease && !flags.ttl) {
    return Invalid("give --ttl to grant a lease, or the id of one to renew or --revoke");
  }
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const uint64_t lease, LeaseFrom(flags, pool));
  if (flags.lease) {
    v1::LeaseRequest request;
    request.set_lease(lease);
    request.set_revoke(flags.revoke);
    ENCKE_TRY(pool.Lease(request).status());
  }
  return PrintResult(common.json ? Dump({{"lease", lease}}) : absl::StrCat(lease, "\n"));
}

Outcome ApplyTransaction(const CommonFlags& common, const TupleFlags& flags) {
  ENCKE_ASSIGN(const std::string text, ReadFile(flags.file, kMaxTransactionFileBytes));
  ENCKE_ASSIGN(const v1::Transaction transaction, ParseTransaction(text));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  const absl::StatusOr<v1::TransactionReply> reply = pool.Transact(transaction);
  if (absl::IsNotFound(reply.status())) return absl::AbortedError(reply.status().message());
  ENCKE_TRY(reply.status());
  Tuples tuples;
  for (const v1::Tuples& result : reply->results()) {
    tuples.insert(tuples.end(), result.tuples().begin(), result.tuples().end());
  }
  PrintTuples(tuples, common);
  return ExitStatus::kDone;
}

void DefineTemplate(Syntax& command, TupleFlags& flags) {
  command.Footer(kTuplesFooter);
  command.Value("type", "TYPE", flags.type, "The type, or '*' for any");
  command.Values("conditions", "CONDITION", flags.terms, "All must hold");
  command.Value("--key", "KEY", flags.key, "Only the tuple with this key");
  command.Value("--id", "ID", flags.id, "Only the tuple with this id");
}

}  // namespace

std::string TuplesJson(const std::vector<v1::Tuple>& tuples) {
  return Dump({{"tuples", ListOf(tuples, TupleObject)}});
}

void AddTuplesCommand(Syntax& program) {
  auto& flags = program.NewFlags<TupleFlags>();
  Syntax tuples = program.Group("tuples", "Use the tuple space");
  Syntax out = tuples.Command("out", "Write a tuple", WriteTuple, flags);
  out.Footer(kTuplesFooter);
  out.Value("type", "TYPE", flags.type, "The tuple's type")->required();
  out.Values("fields", "FIELD=VALUE", flags.terms, "What templates match on");
  out.Value("--key", "KEY", flags.key, "At most one tuple of a type has a key");
  out.Switch("--replace", flags.replace, "Replace a tuple with the same key");
  out.Value("--body", "TEXT", flags.body, "Carried, never matched");
  out.Value("--lease", "ID", flags.lease, "The tuple vanishes when this lease ends");
  out.Value("--ttl", "DURATION", flags.ttl, "The same, with a new lease")->excludes("--lease");

  Syntax rd = tuples.Command("rd", "Read the oldest match", MatchTuples</*kTake=*/false>, flags);
  Syntax in = tuples.Command("in", "Take the oldest match", MatchTuples</*kTake=*/true>, flags);
  for (Syntax* command : {&rd, &in}) {
    DefineTemplate(*command, flags);
    command->Value("--wait", "DURATION", flags.wait, "Block this long for a match");
    command->Value("--limit", "N", flags.limit, "Up to this many matches (1)");
    command->Switch("--all", flags.all, "Every match")->excludes("--limit");
  }
  in.Value("--lease", "ID", flags.lease, "The tuple returns if this lease ends before `settle`");
  in.Value("--ttl", "DURATION", flags.ttl, "The same, with a new lease")->excludes("--lease");

  Syntax watch =
      tuples.Command("watch", "Print each change to matching tuples", WatchTuples, flags);
  DefineTemplate(watch, flags);
  watch.Switch("--existing", flags.existing, "Begin with the tuples that match already");
  watch.Value("--limit", "N", flags.limit, "Stop after this many changes");
  watch.Value("--wait", "DURATION", flags.wait, "Stop after this long");

  Syntax settle =
      tuples.Command("settle", "Remove a tuple taken under a lease", SettleTuple, flags);
  settle.Value("id", "ID", flags.id, "The tuple")->required();
  settle.Value("--lease", "ID", flags.lease, "The lease that took it")->required();

  Syntax lease = tuples.Command("lease", "Grant, renew or revoke a lease", ManageLease, flags);
  lease.Value("id", "ID", flags.lease, "The lease to renew or revoke");
  lease.Value("--ttl", "DURATION", flags.ttl, "Grant a lease of this length")->excludes("id");
  lease.Switch("--revoke", flags.revoke, "End it now")->needs("id");

  tuples.Command("transact", "Apply several operations, all or none", ApplyTransaction, flags)
      .Value("file", "FILE", flags.file, "An encke.v1.Transaction in JSON (standard input)");
}

}  // namespace encke::cli
