#include "kernels/port/to_cuda/printf_format.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "kernels/port/common/printf_specifier.h"

namespace encke::kernels::to_cuda {
namespace {

constexpr size_t kMaxPrintedValues = 32;

// Returns the cast to the type that the specifier reads, or nullopt if the argument does not fit.
std::optional<std::string> CastFor(const PrintfSpecifier& specifier,
                                   const std::optional<NumericType>& numeric) {
  const auto among = [&](const char* letters) {
    return absl::StrContains(letters, specifier.letter);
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

std::string TranslatePrintf(const Diagnostics& diag, llvm::StringRef format,
                            const std::vector<PrintfArgument>& arguments) {
  format = format.split('\0').first;
  std::string rewritten;
  std::string values;
  size_t value_count = 0;
  auto argument = arguments.begin();
  while (const auto next = NextSpecifier(format, rewritten, /*is_opencl=*/true)) {
    const PrintfSpecifier& specifier = *next;
    if (argument == arguments.end())
      diag.Refuse("printf's " + specifier.written + " without an argument");
    const auto& [name, numeric] = *argument++;
    const std::optional<std::string> cast = CastFor(specifier, numeric);
    if (!cast) diag.Refuse("printf's " + specifier.written + " with such an argument");
    const int lanes = numeric ? numeric->lanes : 1;
    for (int lane = 0; lane < lanes; ++lane, ++value_count) {
      absl::StrAppend(&rewritten, lane == 0 ? "%" : ",%", specifier.style,
                      absl::StrContains(*cast, "long") ? "ll" : "",
                      std::string(1, specifier.letter));
      absl::StrAppend(&values, ", ", *cast, name, lanes > 1 ? absl::StrCat(".s[", lane, "]") : "");
    }
  }
  if (value_count > kMaxPrintedValues) {
    diag.Refuse(absl::StrCat("a printf of more than ", kMaxPrintedValues, " values"));
  }
  return absl::StrCat("::printf(\"", absl::CEscape(rewritten), "\"", values, ")");
}

}  // namespace encke::kernels::to_cuda
