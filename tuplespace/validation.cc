#include "tuplespace/validation.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::tuplespace {
namespace {

constexpr uint64_t kFieldOverheadBytes = 160;

// Protobuf would write text that is not UTF-8, and then refuse to read it back from the store.
absl::Status CheckText(absl::string_view what, const std::string& text, uint64_t max_bytes) {
  if (text.size() > max_bytes) {
    return Invalid(what, " has ", text.size(), " bytes, and the limit is ", max_bytes);
  }
  const bool ascii = std::all_of(text.begin(), text.end(), absl::ascii_isascii);
  if (!ascii && ValidUtf8(text) != text) return Invalid(what, " is not UTF-8");
  return absl::OkStatus();
}

absl::Status CheckFieldName(const std::string& name) {
  if (name.empty()) return Invalid("a field needs a name");
  return CheckText("a field's name", name, kMaxNameBytes);
}

absl::Status CheckValue(const std::string& field, const v1::Value& value) {
  absl::Status status;
  if (value.kind_case() == v1::Value::KIND_NOT_SET) status = Invalid("the value is missing");
  if (std::isnan(value.real())) status = Invalid("NaN cannot be matched; put it in the body");
  if (value.has_text()) status = CheckText("the text", value.text(), kMaxTextBytes);
  return status.ok() ? status : Annotate(status, "field '", Printable(field), "'");
}

absl::Status CheckIn(const v1::Match& match) {
  if (match.template_().type().empty() && match.template_().id() == 0) {
    return Invalid("`in` needs a type");
  }
  if (match.even_taken() && match.lease() != 0) {
    return Invalid("even_taken removes a tuple, so it cannot be combined with a lease");
  }
  return CheckTemplate(match.template_());
}

absl::Status CheckOperation(const v1::Operation& operation) {
  switch (operation.kind_case()) {
    case v1::Operation::kOut:
      return CheckTuple(operation.out().tuple());
    case v1::Operation::kRd:
      if (operation.rd().lease() != 0) return Invalid("rd takes nothing, so it needs no lease");
      return CheckTemplate(operation.rd().template_());
    case v1::Operation::kIn:
      return CheckIn(operation.in());
    case v1::Operation::kSettle:
      if (operation.settle().id() == 0 || operation.settle().lease() == 0) {
        return Invalid("settle needs a tuple's id and the lease that took it");
      }
      return absl::OkStatus();
    case v1::Operation::KIND_NOT_SET:
      break;
  }
  return Invalid("an operation must be out, rd, in or settle");
}

}  // namespace

absl::Status CheckTuple(const v1::Tuple& tuple) {
  if (tuple.type().empty()) return Invalid("a tuple needs a type");
  ENCKE_TRY(CheckText("the type", tuple.type(), kMaxNameBytes));
  ENCKE_TRY(CheckText("the key", tuple.key(), kMaxNameBytes));
  ENCKE_TRY(CheckText("the body's type URL", tuple.body().type_url(), kMaxTextBytes));
  if (tuple.fields_size() > kMaxFields) {
    return Invalid("the tuple has ", tuple.fields_size(), " fields, and the limit is ", kMaxFields);
  }
  for (int i = 0; i < tuple.fields_size(); ++i) {
    const v1::Field& field = tuple.fields(i);
    ENCKE_TRY(CheckFieldName(field.name()));
    ENCKE_TRY(CheckValue(field.name(), field.value()));
    for (int earlier = 0; earlier < i; ++earlier) {
      if (tuple.fields(earlier).name() == field.name()) {
        return Invalid("field '", Printable(field.name()), "' is given twice");
      }
    }
  }
  if (const uint64_t bytes = tuple.ByteSizeLong(); bytes > kMaxTupleBytes) {
    return Invalid("the tuple has ", bytes, " bytes, and the limit is ",
                   FormatBytes(kMaxTupleBytes), "; keep bulk data in a buffer");
  }
  return absl::OkStatus();
}

absl::Status CheckTemplate(const v1::Template& pattern) {
  ENCKE_TRY(CheckText("the type", pattern.type(), kMaxNameBytes));
  ENCKE_TRY(CheckText("the key", pattern.key(), kMaxNameBytes));
  if (pattern.conditions_size() > kMaxFields) {
    return Invalid("the template has ", pattern.conditions_size(), " conditions, and the limit is ",
                   kMaxFields);
  }
  for (const v1::Condition& condition : pattern.conditions()) {
    const std::string& field = condition.field();
    ENCKE_TRY(CheckFieldName(field));
    if (condition.has_equals()) ENCKE_TRY(CheckValue(field, condition.equals()));
    if (condition.has_lower()) ENCKE_TRY(CheckValue(field, condition.lower().value()));
    if (condition.has_upper()) ENCKE_TRY(CheckValue(field, condition.upper().value()));
  }
  return absl::OkStatus();
}

absl::Status CheckTransaction(const v1::Transaction& transaction) {
  const int count = transaction.operations_size();
  if (count > kMaxOperations) {
    return Invalid("the transaction has ", count, " operations, and the limit is ", kMaxOperations);
  }
  for (int i = 0; i < count; ++i) {
    absl::Status status = CheckOperation(transaction.operations(i));
    if (!status.ok()) return count == 1 ? status : Annotate(status, "operation ", i + 1);
  }
  return absl::OkStatus();
}

absl::StatusOr<absl::Duration> CheckSeconds(absl::string_view what, double seconds) {
  if (seconds >= 0 && seconds <= absl::ToDoubleSeconds(kMaxTtl)) return absl::Seconds(seconds);
  return Invalid(what, " must be from 0 to ", absl::FormatDuration(kMaxTtl), ", not ", seconds,
                 " seconds");
}

absl::Status CheckTtl(absl::Duration ttl) {
  if (ttl >= kMinTtl && ttl <= kMaxTtl) return absl::OkStatus();
  return Invalid("a lease lasts from ", absl::FormatDuration(kMinTtl), " to ",
                 absl::FormatDuration(kMaxTtl), ", not ", absl::FormatDuration(ttl));
}

uint64_t Footprint(const v1::Tuple& tuple) {
  return tuple.ByteSizeLong() + kTupleOverheadBytes + kFieldOverheadBytes * tuple.fields_size();
}

}  // namespace encke::tuplespace
