#include "kernels/port/to_cuda/printf_format.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace encke::kernels::to_cuda {
namespace {

constexpr size_t kMaxPrintedValues = 32;

struct Specifier {
  // Flags, width and precision.
  absl::string_view style;
  // Empty for a scalar.
  absl::string_view lanes;
  absl::string_view length;
  absl::string_view letter;
};

absl::string_view TakeAnyOf(const char* characters, absl::string_view& text) {
  const absl::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

// Consumes one conversion specifier from `format`, which starts just after the percent sign.
Specifier TakeSpecifier(absl::string_view& format) {
  Specifier specifier;
  specifier.style = TakeAnyOf("-+ #.0123456789", format);
  if (absl::ConsumePrefix(&format, "v")) specifier.lanes = TakeAnyOf("0123456789", format);
  specifier.length = TakeAnyOf("hl", format);
  specifier.letter = format.substr(0, 1);
  format.remove_prefix(specifier.letter.size());
  return specifier;
}

// Returns the cast to the type that the specifier reads, or nullopt if the argument does not fit.
std::optional<std::string> CastFor(const Specifier& specifier,
                                   const std::optional<NumericType>& numeric) {
  const auto among = [&](const char* letters) {
    return !specifier.letter.empty() && absl::StrContains(letters, specifier.letter);
  };
  if (specifier.lanes != (numeric && numeric->vector() ? absl::StrCat(numeric->lanes) : ""))
    return {};
  if (!numeric) {
    if (!among("sp") || !specifier.length.empty()) return {};
    return among("s") ? "(const char*)" : "(const void*)";
  }
  if (numeric->real()) return among("aAeEfgG") ? std::optional("(double)") : std::nullopt;
  if (!among("cdiouxX")) return {};
  const NumericType::Kind kind = among("cdi") ? NumericType::kSigned : NumericType::kUnsigned;
  if (specifier.length == "l")
    return kind == NumericType::kSigned ? "(long long)" : "(unsigned long long)";
  const int bits = specifier.length == "hh" ? 8 : specifier.length == "h" ? 16 : 32;
  if (bits == 32 && !specifier.length.empty() && specifier.length != "hl") return {};
  return absl::StrCat(bits < 32 ? "(int)(" : "(", NumericType{kind, bits}.Name(), ")");
}

}  // namespace

std::string TranslatePrintf(const Diagnostics& diag, absl::string_view format,
                            const std::vector<PrintfArgument>& arguments) {
  format = format.substr(0, format.find('\0'));
  std::string rewritten;
  std::string values;
  size_t value_count = 0;
  auto argument = arguments.begin();
  while (!format.empty()) {
    const absl::string_view begin = format;
    const size_t plain = absl::StartsWith(format, "%%") ? 2 : format.find('%');
    if (plain != 0) {
      absl::StrAppend(&rewritten, format.substr(0, plain));
      format.remove_prefix(std::min(plain, format.size()));
      continue;
    }
    format.remove_prefix(1);
    const Specifier specifier = TakeSpecifier(format);
    const std::string written(begin.substr(0, begin.size() - format.size()));
    if (argument == arguments.end()) diag.Refuse("printf's " + written + " without an argument");
    const auto& [name, numeric] = *argument++;
    const std::optional<std::string> cast = CastFor(specifier, numeric);
    if (!cast) diag.Refuse("printf's " + written + " with such an argument");
    const int lanes = numeric ? numeric->lanes : 1;
    for (int lane = 0; lane < lanes; ++lane, ++value_count) {
      absl::StrAppend(&rewritten, lane == 0 ? "%" : ",%", specifier.style,
                      absl::StrContains(*cast, "long") ? "ll" : "", specifier.letter);
      absl::StrAppend(&values, ", ", *cast, name, lanes > 1 ? absl::StrCat(".s[", lane, "]") : "");
    }
  }
  if (value_count > kMaxPrintedValues) {
    diag.Refuse(absl::StrCat("a printf of more than ", kMaxPrintedValues, " values"));
  }
  return absl::StrCat("::printf(\"", absl::CEscape(rewritten), "\"", values, ")");
}

}  // namespace encke::kernels::to_cuda
