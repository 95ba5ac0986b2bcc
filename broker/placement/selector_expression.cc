#include "broker/placement/selector_expression.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"
#include "proto/names.h"

namespace encke::broker {
namespace {

constexpr size_t kMaxSelectorBytes = 1024;

// A plain number, or a size with a unit.
std::optional<double> Magnitude(absl::string_view text) {
  if (double number = 0; absl::SimpleAtod(text, &number)) return number;
  const absl::StatusOr<uint64_t> bytes = ParseBytes(text);
  return bytes.ok() ? std::optional(static_cast<double>(*bytes)) : std::nullopt;
}

// What the device has under `key`. A capability counts as a label whose value is "true".
std::optional<std::string> Offered(const std::string& key, const v1::Device& device,
                                   const v1::Runtime& runtime) {
  if (key == "kind") return schema::Name(device.kind());
  if (key == "api") return schema::Name(runtime.api());
  if (key == "worker") return device.worker();
  if (key == "device") return device.id();
  if (key == "memory") return FormatBytes(device.memory_bytes());
  for (const auto& [label, value] : device.labels()) {
    if (absl::EqualsIgnoreCase(label, key)) return value;
  }
  for (const std::string& capability : runtime.capabilities()) {
    if (absl::EqualsIgnoreCase(capability, key)) return "true";
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Selector> Selector::Parse(absl::string_view text) {
  if (text.size() > kMaxSelectorBytes) {
    return Invalid("a selector may be at most ", kMaxSelectorBytes, " bytes long");
  }
  Selector selector;
  selector.text_ = std::string(absl::StripAsciiWhitespace(text));
  for (absl::string_view part : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    absl::StatusOr<Term> term = ParseTerm(absl::StripAsciiWhitespace(part));
    if (!term.ok()) return Annotate(term.status(), "in the selector '", text, "'");
    selector.terms_.push_back(*std::move(term));
  }
  if (selector.terms_.empty()) return Invalid("a selector is empty; write one such as kind=gpu");
  return selector;
}

absl::StatusOr<Selector::Term> Selector::ParseTerm(absl::string_view text) {
  // Longest first, so that <= is not read as <.
  constexpr std::pair<const char*, Test> kOperators[] = {
      {"==", Test::kEqual}, {"!=", Test::kUnequal}, {"<=", Test::kAtMost}, {">=", Test::kAtLeast},
      {"=", Test::kEqual},  {"<", Test::kLess},     {">", Test::kGreater}};
  Term term{.text = std::string(text)};
  term.test = absl::ConsumePrefix(&text, "!") ? Test::kAbsent : Test::kPresent;
  const size_t key_end = std::min(text.find_first_of("=!<>"), text.size());
  term.key = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(0, key_end)));
  ENCKE_TRY(CheckName("the key", term.key));

  absl::string_view rest = text.substr(key_end);
  if (rest.empty()) {
    if (schema::IsSelectorKey(term.key)) return Invalid(term.key, " needs a value, as in kind=gpu");
    if (term.key == "cpu" || term.key == "gpu" || term.key == "fpga") {
      return Invalid("write kind=", term.key, ", or ", term.key, "=VALUE for a label of that name");
    }
    return term;
  }
  const auto* const found = std::ranges::find_if(
      kOperators, [&](const auto& entry) { return absl::ConsumePrefix(&rest, entry.first); });
  if (found == std::end(kOperators) || term.test == Test::kAbsent) {
    return Invalid("'", term.text, "' needs one of = != < <= > >= between a key and a value");
  }
  term.test = found->second;
  for (absl::string_view value : absl::StrSplit(rest, '|')) {
    term.values.emplace_back(absl::StripAsciiWhitespace(value));
  }
  ENCKE_TRY(CheckValues(term));
  return term;
}

absl::Status Selector::CheckValues(Term& term) {
  const bool equality = term.test == Test::kEqual || term.test == Test::kUnequal;
  if (!equality && schema::IsSelectorKey(term.key) && term.key != "memory") {
    return Invalid(term.key, " can only be tested with = or !=");
  }
  if (!equality || term.key == "memory") {
    const std::optional<double> number = Magnitude(absl::StrJoin(term.values, "|"));
    if (!number) return Invalid("'", term.text, "' needs a number or a size, such as 8GiB");
    term.number = *number;
  }
  for (const std::string& value : term.values) {
    const std::string lower = absl::AsciiStrToLower(value);
    if (value.empty()) return Invalid("'", term.text, "' lacks a value");
    if (term.key == "kind" && lower != "cpu" && lower != "gpu" && lower != "fpga") {
      return Invalid("there is no kind '", value, "'; it is cpu, gpu or fpga");
    }
    if (term.key == "api" && lower != "opencl" && lower != "cuda") {
      return Invalid("there is no api '", value, "'; it is opencl or cuda");
    }
  }
  return absl::OkStatus();
}

bool Selector::Compare(const Term& term, double offered) {
  if (term.test == Test::kLess) return offered < term.number;
  if (term.test == Test::kAtMost) return offered <= term.number;
  if (term.test == Test::kGreater) return offered > term.number;
  if (term.test == Test::kAtLeast) return offered >= term.number;
  return (offered == term.number) == (term.test == Test::kEqual);
}

bool Selector::Holds(const Term& term, const v1::Device& device,
                     const std::optional<std::string>& offered) {
  if (term.key == "memory") return Compare(term, static_cast<double>(device.memory_bytes()));
  // What a device lacks is "false", so that fp64=false and !fp64 agree.
  const std::string value = offered.value_or("false");
  if (term.test == Test::kPresent || term.test == Test::kAbsent) {
    return absl::EqualsIgnoreCase(value, "false") == (term.test == Test::kAbsent);
  }
  if (term.test == Test::kEqual || term.test == Test::kUnequal) {
    const bool named = std::ranges::any_of(term.values, [&](const std::string& wanted) {
      if (term.key == "worker") return wanted == value;
      if (term.key == "device") return wanted == value || wanted == device.name();
      return absl::EqualsIgnoreCase(wanted, value);
    });
    return named == (term.test == Test::kEqual);
  }
  const std::optional<double> number = Magnitude(value);
  return number && Compare(term, *number);
}

bool Selector::MaySplit(const ClassVariation& variation) const {
  return std::ranges::any_of(terms_, [&](const Term& term) {
    if (term.key == "memory") return variation.memory_bytes.Straddles(term.number);
    if (term.key == "device") {
      // A value without a slash is a device's name, not its id, and all members have the same name.
      return std::ranges::any_of(
          term.values, [](const std::string& value) { return absl::StrContains(value, '/'); });
    }
    return term.key == "worker" || variation.labels.contains(term.key);
  });
}

std::optional<std::string> Selector::Mismatch(const v1::Device& device,
                                              const v1::Runtime& runtime) const {
  for (const Term& term : terms_) {
    const std::optional<std::string> offered = Offered(term.key, device, runtime);
    if (Holds(term, device, offered)) continue;
    return absl::StrCat(term.text, ", but has ",
                        offered ? absl::StrCat(term.key, "=", *offered) : "no " + term.key);
  }
  return std::nullopt;
}

}  // namespace encke::broker
