#include "fabric/core/call.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace encke::fabric {
namespace {

constexpr char kAnything[] = "any";
constexpr char kAnyFailure[] = "failure";

// The elements of a list are flags, and are joined with |.
std::string SymbolText(const Json& given) {
  if (const std::optional<int64_t> number = WholeNumber(given)) return absl::StrCat(*number);
  if (!given.is_array()) return given.is_string() ? given.get<std::string>() : Render(given);
  return absl::StrJoin(given, "|",
                       [](std::string* text, const Json& one) { *text += SymbolText(one); });
}

// The values that an `expect` or a field of `want` allows, with symbols by their full names.
absl::StatusOr<Json> Choices(const Json& wanted, const Symbols* symbols) {
  Json choices = wanted.is_array() ? wanted : Json::array({wanted});
  for (Json& choice : choices) {
    if (symbols == nullptr || choice == kAnything || choice == kAnyFailure) continue;
    ENCKE_ASSIGN(const int64_t value, symbols->Parse(SymbolText(choice)));
    choice = symbols->Name(value);
  }
  return choices;
}

bool Allows(const Json& choices, const Json& actual) {
  return std::ranges::any_of(choices,
                             [&](const Json& one) { return one == actual || one == kAnything; });
}

std::string FormatChoice(const Json& value, bool is_symbol) {
  return is_symbol && value.is_string() ? value.get<std::string>() : Render(value);
}

std::string JoinChoices(const Json& choices, bool are_symbols) {
  return absl::StrJoin(choices, " or ", [&](std::string* text, const Json& one) {
    *text += FormatChoice(one, are_symbols);
  });
}

}  // namespace

const Json& Call::Declare(const char* name, std::string fallback, const Symbols* symbols) {
  parameters_.push_back({name, std::move(fallback), symbols});
  return Field(given_, name);
}

int64_t Call::CheckWidth(const char* name, const Json& value, size_t bytes) {
  const std::optional<int64_t> number = WholeNumber(value);
  const int bits = static_cast<int>(8 * bytes);
  if (!number) {
    AddError(Invalid(name, " must be a whole number, not ", Render(value)));
  } else if (bits < 64 && (*number >> bits > 0 || *number >> (bits - 1) < -1)) {
    AddError(Invalid(name, " has ", bits, " bits, and cannot hold ", *number));
  }
  return number.value_or(0);
}

int64_t Call::ReadNumber(const char* name, int64_t fallback, const char* fallback_text,
                         size_t bytes) {
  const Json& given =
      Declare(name, fallback_text != nullptr ? fallback_text : absl::StrCat(fallback));
  const int64_t value = CheckWidth(name, given.is_null() ? Json(fallback) : given, bytes);
  shown_.emplace_back(name, Render(value, name));
  return value;
}

int64_t Call::ReadSymbol(const char* name, const Symbols& symbols, int64_t fallback,
                         const char* fallback_text, size_t bytes) {
  const Json& given =
      Declare(name, fallback_text != nullptr ? fallback_text : symbols.Name(fallback), &symbols);
  int64_t value = fallback;
  if (!given.is_null()) {
    const absl::StatusOr<int64_t> parsed = symbols.Parse(SymbolText(given));
    AddError(Annotate(parsed.status(), name));
    value = CheckWidth(name, parsed.value_or(0), bytes);
  }
  shown_.emplace_back(name, Render(symbols.Name(value)));
  return value;
}

std::string Call::Text(const char* name, const std::string& fallback, const char* fallback_text) {
  const Json& given = Declare(name, fallback_text != nullptr ? fallback_text : Render(fallback));
  if (!given.is_null() && !given.is_string()) {
    AddError(Invalid(name, " must be text, not ", Render(given)));
  }
  std::string value = given.is_string() ? given.get<std::string>() : fallback;
  if (!value.empty()) shown_.emplace_back(name, Render(value));
  return value;
}

bool Call::Boolean(const char* name, bool fallback) {
  const Json& given = Declare(name, Render(fallback));
  if (given.is_null()) return fallback;
  if (!given.is_boolean()) AddError(Invalid(name, " must be true or false, not ", Render(given)));
  shown_.emplace_back(name, Render(given));
  return given == true;
}

const Json& Call::Table(const char* name, const char* meaning) {
  const Json& given = Declare(name, meaning);
  if (!given.is_null() && !given.is_structured()) {
    AddError(Invalid(name, " must be a table: ", meaning));
  }
  return given;
}

absl::Duration Call::Timeout() {
  const Json& given = Declare("timeout", "that of --timeout, in seconds");
  absl::Duration timeout = env_.timeout;
  if (given.is_number() && given >= 0 && given < 1e6) {
    timeout = absl::Seconds(given.get<double>());
  } else if (!given.is_null()) {
    AddError(Invalid("timeout must be from 0 to a million seconds, not ", Render(given)));
  }
  shown_.emplace_back("timeout", Render(absl::ToDoubleSeconds(timeout)));
  return timeout;
}

Handle& Call::ObjectOr(const char* name, const char* kind, Handle* fallback,
                       std::string fallback_text) {
  const Json& given = Declare(name, std::move(fallback_text));
  Handle* found = given.is_null() ? fallback : env_.handles.Find(given);
  if (found != nullptr && found->kind != kind) {
    AddError(Invalid(name, " must be of the kind ", kind, ", and ", found->name, " is of the kind ",
                     found->kind, "; to pass it anyway, give ", found->name, ".pointer"));
  }
  if (found == nullptr) {
    const std::optional<int64_t> number = given.is_null() ? 0 : WholeNumber(given);
    if (!number) AddError(Invalid(name, ": ", Render(given), " is no handle of this process"));
    found = &raw_pointers_.emplace_back();
    found->name = number.value_or(0) == 0 ? "NULL" : Render(*number, "pointer");
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a script may pass any address on purpose.
    found->pointer = reinterpret_cast<void*>(number.value_or(0));
  }
  shown_.emplace_back(name, found->name);
  return *found;
}

Handle& Call::Object(const char* name, const char* kind) {
  Handle* latest = env_.handles.LatestLive(kind);
  if (!Has(name) && latest == nullptr) {
    AddError(Invalid("there is no ", kind, " for ", name, "; make one first, or give NULL"));
  }
  return ObjectOr(name, kind, latest, absl::StrCat("the latest ", kind));
}

Handle& Call::OptionalObject(const char* name, const char* kind, bool latest) {
  if (!latest) return ObjectOr(name, kind, nullptr, "NULL");
  return ObjectOr(name, kind, env_.handles.LatestLive(kind),
                  absl::StrCat("the latest ", kind, ", or NULL"));
}

void Call::Hide(const char* name) {
  std::erase_if(shown_, [&](const auto& one) { return one.first == name; });
}

std::string Call::Arguments() const {
  return absl::StrCat("{", absl::StrJoin(shown_, ", ", absl::PairFormatter("=")), "}");
}

// This error replaces any earlier one, since a misspelt name is often what caused that.
void Call::CheckParameterNames() {
  for (const auto& [name, value] : given_.items()) {
    if (name == "expect" || name == "want" ||
        std::ranges::count(parameters_, name, &Parameter::name) > 0) {
      continue;
    }
    const auto add_name = [](std::string* text, const Parameter& one) { *text += one.name + ", "; };
    status_ = Invalid("it has no parameter named ", name, ", only ",
                      absl::StrJoin(parameters_, "", add_name), "expect and want");
  }
}

void Call::Invoke(const Symbols& codes, absl::FunctionRef<int64_t()> body) {
  if (is_for_help()) return;
  CheckParameterNames();
  const Json& wants = Field(given_, "want");
  if (!wants.is_null() && !wants.is_object()) {
    AddError(Invalid("want names fields of the result, as in want={byte_len=8}"));
  }
  const absl::StatusOr<Json> expected = Choices(given_.value("expect", Json(0)), &codes);
  AddError(Annotate(expected.status(), "expect"));
  if (!status_.ok()) return;
  before_invoke_(Arguments());
  errno = 0;
  const int64_t code = body();
  if (!status_.ok()) return;
  const Json last = result_;
  if (!items_.empty()) result_["each"] = items_;
  result_["code"] = codes.Name(code);
  if (!Allows(*expected, result_["code"]) && (code == 0 || !Allows(*expected, kAnyFailure))) {
    mismatch_ = {JoinChoices(*expected, /*are_symbols=*/true), codes.Name(code)};
  }
  if (code == 0 && items_.empty()) items_.push_back(last);
  for (const auto& [field, value] : wants.items()) default_wants_.erase(field);
  for (const Json& item : items_) {
    Compare(item, default_wants_, /*required=*/false);
    Compare(item, wants, /*required=*/true);
  }
}

void Call::Compare(const Json& item, const Json& wants, bool required) {
  std::vector<std::string> expected;
  std::vector<std::string> actual;
  for (const auto& [field, wanted] : wants.items()) {
    const Json& value = Field(item, field.c_str());
    if (value.is_null() && !required) continue;
    const Symbols* symbols = result_symbols_[field];
    const absl::StatusOr<Json> choices = Choices(wanted, symbols);
    AddError(Annotate(choices.status(), "want.", field));
    if (!choices.ok() || Allows(*choices, value)) continue;
    const bool symbolic = symbols != nullptr;
    expected.push_back(absl::StrCat(field, " ", JoinChoices(*choices, symbolic)));
    actual.push_back(value.is_null() ? "no " + field : field + " " + FormatChoice(value, symbolic));
  }
  if (expected.empty() || mismatch_) return;
  // A Lua table has no order, so sorting keeps the report the same from run to run.
  std::ranges::sort(expected);
  std::ranges::sort(actual);
  mismatch_ = {absl::StrJoin(expected, ", "), absl::StrJoin(actual, ", ")};
}

void Call::Set(const char* field, int64_t value, const Symbols& symbols) {
  result_symbols_[field] = &symbols;
  Set(field, symbols.Name(value));
}

void Call::SetObject(const char* field, const void* pointer) {
  const Handle* handle = env_.handles.LiveAt(pointer);
  Set(field, handle != nullptr ? Json(handle->name) : Json(reinterpret_cast<intptr_t>(pointer)));
}

Handle& Call::Created(const char* kind, void* pointer) {
  Handle& handle = env_.handles.Add(kind, name_, pointer);
  handle.fields.update(result_);
  result_ = handle.fields;
  return handle;
}

}  // namespace encke::fabric
