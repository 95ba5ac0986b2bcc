// A naive reference model of the space: it scans for matches, and a transaction works on a copy.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "encke/v1/tuples.pb.h"

namespace encke::tuplespace {

struct Model {
  using Results = std::vector<std::vector<v1::Tuple>>;
  struct Lease {
    absl::Duration ttl;
    absl::Time deadline;
  };

  // The sign orders the values. Unset for kinds that do not compare. Numbers must fit a double.
  static std::optional<double> Difference(const v1::Value& a, const v1::Value& b) {
    if (a.has_text() != b.has_text() || a.has_flag() != b.has_flag()) return std::nullopt;
    if (a.has_text()) return a.text().compare(b.text());
    return (a.real() + a.integer() + a.flag()) - (b.real() + b.integer() + b.flag());
  }

  static bool Passes(const v1::Field& field, const v1::Condition& condition) {
    if (field.name() != condition.field()) return false;
    if (condition.has_equals() && Difference(field.value(), condition.equals()) != 0.0)
      return false;
    const auto within = [&](const v1::Bound& bound, double sign) {
      const std::optional<double> difference = Difference(field.value(), bound.value());
      return difference && (sign * *difference > 0 || (*difference == 0 && !bound.exclusive()));
    };
    return (!condition.has_lower() || within(condition.lower(), 1)) &&
           (!condition.has_upper() || within(condition.upper(), -1));
  }

  static bool Fits(const v1::Template& pattern, const v1::Tuple& tuple) {
    bool fits = (pattern.type().empty() || pattern.type() == tuple.type()) &&
                (pattern.key().empty() || pattern.key() == tuple.key()) &&
                (pattern.id() == 0 || pattern.id() == tuple.id()) &&
                tuple.id() > pattern.after_id();
    for (const v1::Condition& condition : pattern.conditions()) {
      fits = fits && std::any_of(tuple.fields().begin(), tuple.fields().end(),
                                 [&](const v1::Field& field) { return Passes(field, condition); });
    }
    return fits;
  }

  absl::StatusCode Out(const v1::Out& out, std::vector<v1::Tuple>& result) {
    v1::Tuple tuple = out.tuple();
    const size_t replaced = std::erase_if(tuples, [&](const auto& old) {
      return !tuple.key().empty() && old.second.key() == tuple.key() &&
             old.second.type() == tuple.type();
    });
    if (replaced > 0 && !out.replace()) return absl::StatusCode::kAlreadyExists;
    tuple.set_id(++last_id);
    result = {tuples[last_id] = tuple};
    return absl::StatusCode::kOk;
  }

  absl::StatusCode Run(const v1::Operation& operation, std::vector<v1::Tuple>& result) {
    const v1::Settle& settle = operation.settle();
    for (const uint64_t lease :
         {operation.out().tuple().lease(), operation.in().lease(), settle.lease()}) {
      if (lease != 0 && !leases.contains(lease)) return absl::StatusCode::kFailedPrecondition;
    }
    if (operation.has_out()) return Out(operation.out(), result);
    if (operation.has_settle()) {
      const auto held = tuples.extract(settle.id());
      if (held.empty() || held.mapped().taken_by() != settle.lease()) {
        return absl::StatusCode::kFailedPrecondition;
      }
      result = {held.mapped()};
      return absl::StatusCode::kOk;
    }
    const v1::Match& match = operation.has_in() ? operation.in() : operation.rd();
    for (auto& [id, tuple] : tuples) {
      const bool hidden = operation.has_in() && tuple.taken_by() != 0 && !match.even_taken();
      if (hidden || !Fits(match.template_(), tuple)) continue;
      if (match.lease() != 0) tuple.set_taken_by(match.lease());
      result.push_back(tuple);
      if (result.size() >= match.limit()) break;
    }
    if (operation.has_in() && match.lease() == 0) {
      for (const v1::Tuple& tuple : result) tuples.erase(tuple.id());
    }
    return result.empty() && !match.optional() ? absl::StatusCode::kNotFound
                                               : absl::StatusCode::kOk;
  }

  absl::StatusCode Apply(const v1::Transaction& transaction, Results& results) {
    Model draft = *this;
    for (const v1::Operation& operation : transaction.operations()) {
      const absl::StatusCode code = draft.Run(operation, results.emplace_back());
      if (code != absl::StatusCode::kOk) return code;
    }
    *this = std::move(draft);
    return absl::StatusCode::kOk;
  }

  void Expire(absl::Time now) {
    std::erase_if(leases, [&](const auto& lease) { return lease.second.deadline <= now; });
    std::erase_if(tuples, [&](const auto& entry) {
      return entry.second.lease() != 0 && !leases.contains(entry.second.lease());
    });
    for (auto& [id, tuple] : tuples) {
      if (!leases.contains(tuple.taken_by())) tuple.clear_taken_by();
    }
  }

  uint64_t last_id = 0;
  std::map<uint64_t, v1::Tuple> tuples;
  std::map<uint64_t, Lease> leases;
};

}  // namespace encke::tuplespace
