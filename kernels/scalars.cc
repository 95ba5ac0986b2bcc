#include "kernels/scalars.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::kernels {
namespace {

static_assert(std::endian::native == std::endian::little, "values are sent as the host has them");

constexpr ScalarType kScalarTypes[] = {
    {"float32", "<f4"},  {"int32", "<i4"},       {"uint32", "<u4"},      {"float64", "<f8"},
    {"int64", "<i8"},    {"uint64", "<u8"},      {"int8", "|i1"},        {"uint8", "|u1"},
    {"int16", "<i2"},    {"uint16", "<u2"},      {"bool", "|b1"},        {"float16", "<f2"},
    {"bfloat16", "|V2"}, {"float8_e4m3", "<V1"}, {"float8_e5m2", "<V1"}, {"float8_e8m0", "<V1"}};

template <typename Number, typename... Base>
std::errc ParseAll(absl::string_view text, Number& number, Base... base) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base...);
  return end == text.end() ? error : std::errc::invalid_argument;
}

// Also takes 1e6 and 5.0, as long as a double holds them exactly.
std::errc ParseMagnitude(absl::string_view digits, uint64_t& magnitude) {
  if (absl::StartsWithIgnoreCase(digits, "0x")) return ParseAll(digits.substr(2), magnitude, 16);
  const std::errc error = ParseAll(digits, magnitude, 10);
  if (error != std::errc::invalid_argument) return error;
  double real = 0;
  if (ParseAll(digits, real) != std::errc() || real != std::floor(real) || std::signbit(real)) {
    return error;
  }
  if (real >= 0x1p64) return std::errc::result_out_of_range;
  if (real >= 0x1p53) return error;
  magnitude = static_cast<uint64_t>(real);
  return {};
}

absl::StatusOr<uint64_t> IntegerBits(absl::string_view text, const ScalarType& type) {
  absl::string_view digits = text;
  const bool negative = absl::ConsumePrefix(&digits, "-");
  uint64_t magnitude = 0;
  const std::errc error = ParseMagnitude(digits, magnitude);
  if (error == std::errc::invalid_argument) {
    return Invalid(Quoted(text), " is not a whole number, as ", type.name, " needs");
  }
  const bool is_signed = type.kind() == 'i';
  const uint64_t highest = ~uint64_t{0} >> (64 - 8 * type.bytes() + (is_signed ? 1 : 0));
  const uint64_t lowest = is_signed ? highest + 1 : 0;
  if (error != std::errc() || magnitude > (negative ? lowest : highest)) {
    return Invalid(Quoted(text), " is out of range for ", type.name, ", which holds ",
                   is_signed ? "-" : "", lowest, " to ", highest);
  }
  return negative ? -magnitude : magnitude;
}

// Rounds to the nearest 16-bit float: float16 has 10 fraction bits, and bfloat16 has 7. Unset on
// overflow to infinity or underflow to zero.
std::optional<uint64_t> HalfBits(double value, int fraction_bits) {
  const uint64_t infinity = 0x8000 - (1 << fraction_bits);
  const int least_exponent = 2 - (1 << (14 - fraction_bits));
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return infinity | 1 << (fraction_bits - 1);
  if (std::isinf(value)) return sign | infinity;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), least_exponent);
  // The implicit leading bit, or a carry out of the fraction, increments the exponent field.
  const uint64_t bits = (static_cast<uint64_t>(exponent - least_exponent) << fraction_bits) +
                        std::llrint(std::ldexp(std::abs(value), fraction_bits - exponent));
  if (bits == 0 || bits >= infinity) return std::nullopt;
  return sign | bits;
}

absl::StatusOr<uint64_t> FloatBits(absl::string_view text, const ScalarType& type) {
  float narrow = 0;
  double wide = 0;
  const std::errc error = type.bytes() == 4 ? ParseAll(text, narrow) : ParseAll(text, wide);
  if (error == std::errc::invalid_argument) return Invalid(Quoted(text), " is not a number");
  if (error == std::errc()) {
    if (type.bytes() == 4) return std::bit_cast<uint32_t>(narrow);
    if (type.bytes() == 8) return std::bit_cast<uint64_t>(wide);
    if (const std::optional<uint64_t> bits = HalfBits(wide, type.kind() == 'f' ? 10 : 7))
      return *bits;
  }
  return Invalid(Quoted(text), " is out of range for ", type.name,
                 ": it would become infinite or zero");
}

absl::StatusOr<uint64_t> ComponentBits(absl::string_view text, const ScalarType& type) {
  text = absl::StripAsciiWhitespace(text);
  if (!absl::StartsWith(text, "+-")) absl::ConsumePrefix(&text, "+");
  if (type.kind() == 'V' && type.bytes() == 1) {
    return Invalid("no number is converted to ", type.name, ": give its bits as @FILE");
  }
  if (type.kind() == 'f' || type.kind() == 'V') return FloatBits(text, type);
  // OpenCL has no bool parameters, so flags are integers there.
  if (text == "1" || absl::EqualsIgnoreCase(text, "true")) return 1;
  if (text == "0" || absl::EqualsIgnoreCase(text, "false")) return 0;
  if (type.kind() == 'b') return Invalid(Quoted(text), " is not a bool: give true or false");
  return IntegerBits(text, type);
}

}  // namespace

const ScalarType* FindScalar(absl::string_view name) {
  for (const ScalarType& type : kScalarTypes) {
    if (absl::EqualsIgnoreCase(name, type.name)) return &type;
  }
  return nullptr;
}

const ScalarType* FindScalar(char kind, uint64_t bytes) {
  for (const ScalarType& type : kScalarTypes) {
    if (kind != 'V' && type.kind() == kind && type.bytes() == bytes) return &type;
  }
  return nullptr;
}

const ScalarType* TypePrefixOf(absl::string_view text) {
  const size_t colon = text.find(':');
  return colon == absl::string_view::npos ? nullptr : FindScalar(text.substr(0, colon));
}

absl::Status EncodeValue(absl::string_view text, const v1::Parameter& parameter,
                         std::string& bytes) {
  const ScalarType* type = FindScalar(parameter.scalar());
  if (type == nullptr) {
    return Invalid("give its ", parameter.element_bytes(), " bytes as @FILE, not as a number");
  }
  if (const size_t colon = text.find(':'); colon != absl::string_view::npos) {
    if (TypePrefixOf(text) != type) {
      return Invalid("it takes ", type->name, ", not ", Quoted(text.substr(0, colon)));
    }
    text.remove_prefix(colon + 1);
  }
  const uint64_t given = std::ranges::count(text, ',') + 1;
  if (given != parameter.lanes()) {
    return Invalid("it takes ", parameter.lanes(),
                   parameter.lanes() == 1 ? " number" : " numbers between commas", ", but ",
                   Quoted(text), " has ", given);
  }
  for (const absl::string_view component : absl::StrSplit(text, ',')) {
    ENCKE_ASSIGN(const uint64_t bits, ComponentBits(component, *type));
    bytes.append(reinterpret_cast<const char*>(&bits), type->bytes());
  }
  bytes.resize(parameter.element_bytes());
  return absl::OkStatus();
}

void AddIntegers(absl::string_view bytes, const v1::Parameter& parameter, v1::Workload& workload) {
  const ScalarType* type = FindScalar(parameter.scalar());
  if (type == nullptr || type->kind() == 'f' || type->kind() == 'V') return;
  const size_t size = type->bytes();
  const size_t unused_bits = 64 - 8 * size;
  for (size_t lane = 0; lane < parameter.lanes() && (lane + 1) * size <= bytes.size(); ++lane) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data() + lane * size, size);
    const int64_t with_sign = static_cast<int64_t>(bits << unused_bits) >> unused_bits;
    const int64_t without = std::min<uint64_t>(bits, std::numeric_limits<int64_t>::max());
    workload.add_scalars(type->kind() == 'i' ? with_sign : without);
  }
}

std::optional<double> DecodeScalar(absl::string_view bytes, const v1::Parameter& parameter) {
  const ScalarType* type = FindScalar(parameter.scalar());
  if (type == nullptr || bytes.size() < type->bytes()) return std::nullopt;
  uint64_t bits = 0;
  std::memcpy(&bits, bytes.data(), type->bytes());
  const size_t unused_bits = 64 - 8 * type->bytes();
  if (type->kind() == 'i') return static_cast<int64_t>(bits << unused_bits) >> unused_bits;
  if (type->kind() == 'u' || type->kind() == 'b') return bits;
  if (type->bytes() == sizeof(double)) return std::bit_cast<double>(bits);
  if (type->bytes() == sizeof(float)) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return std::nullopt;
}

std::string Quoted(absl::string_view text) {
  constexpr size_t kShown = 80;
  return absl::StrCat("'", Printable(text.substr(0, kShown)), text.size() > kShown ? "...'" : "'");
}

}  // namespace encke::kernels
