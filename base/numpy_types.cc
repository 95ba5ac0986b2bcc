#include "base/numpy_types.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::numpy {
namespace {

using Shape = std::vector<uint64_t>;

constexpr size_t kMaxDimensions = 64;

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return Invalid("its type or shape is damaged: ", parts...);
}

bool ConsumeToken(absl::string_view& rest, absl::string_view token) {
  rest = absl::StripLeadingAsciiWhitespace(rest);
  return absl::ConsumePrefix(&rest, token);
}

absl::StatusOr<Literal> ConsumeString(absl::string_view& rest) {
  for (size_t at = 1; at < rest.size(); at += rest[at] == '\\' ? 2 : 1) {
    if (rest[at] != rest.front()) continue;
    Literal string{Literal::Kind::kString, rest.substr(1, at - 1)};
    rest.remove_prefix(at + 1);
    return string;
  }
  return Damaged("a string has no end");
}

absl::StatusOr<Literal> ConsumeLiteral(absl::string_view& rest, int depth = 0) {
  // Each level of a structured type is a list and a tuple.
  constexpr int kMaxDepth = 128;
  if (depth > kMaxDepth) return Damaged("it is nested too deeply");
  rest = absl::StripLeadingAsciiWhitespace(rest);
  if (rest.empty()) return Damaged("it ends too soon");
  if (rest.front() == '\'' || rest.front() == '"') return ConsumeString(rest);

  const absl::string_view start = rest;
  Literal literal{Literal::Kind::kWord};
  if (const size_t bracket = absl::string_view("([{").find(rest.front()); bracket < 3) {
    constexpr Literal::Kind kKinds[] = {Literal::Kind::kTuple, Literal::Kind::kList,
                                        Literal::Kind::kDictionary};
    literal.kind = kKinds[bracket];
    const absl::string_view closer = absl::string_view(")]}").substr(bracket, 1);
    rest.remove_prefix(1);
    while (!ConsumeToken(rest, closer)) {
      ENCKE_ASSIGN(literal.items.emplace_back(), ConsumeLiteral(rest, depth + 1));
      if (literal.kind == Literal::Kind::kDictionary) {
        if (!ConsumeToken(rest, ":")) return Damaged("a colon is missing at ", Excerpt(rest));
        ENCKE_ASSIGN(literal.items.emplace_back(), ConsumeLiteral(rest, depth + 1));
      }
      if (!ConsumeToken(rest, ",") && !absl::StartsWith(rest, closer)) {
        return Damaged("a comma or bracket is missing at ", Excerpt(rest));
      }
    }
  } else {
    while (!rest.empty() && absl::ascii_isalnum(rest.front())) rest.remove_prefix(1);
    if (rest.size() == start.size()) return Damaged("cannot read ", Excerpt(rest));
  }
  literal.text = start.substr(0, start.size() - rest.size());
  return literal;
}

// Parses a type that has no fields, and normalizes its byte-order mark to NumPy's own spelling.
absl::StatusOr<ElementType> PlainType(absl::string_view written) {
  absl::string_view name = written;
  if (!name.empty() && absl::StrContains("<>|=", name.front())) name.remove_prefix(1);
  const char kind = name.empty() ? ' ' : name.front();
  if (kind == 'O') {
    return Invalid("it holds Python objects, which a kernel cannot read; convert it first, ",
                   "as with array.astype(numpy.float32)");
  }
  uint32_t size = 0;
  // A time's unit follows its size: M8[ns].
  if (!absl::StrContains("biufcmMSUV", kind) ||
      !absl::SimpleAtoi(name.substr(1, name.find('[') - 1), &size)) {
    return Invalid("its type ", Excerpt(written), " is not one of NumPy's");
  }
  const uint64_t bytes = kind == 'U' ? uint64_t{4} * size : size;
  const bool ordered = bytes > 1 && kind != 'S' && kind != 'V';
  // Only the "<" tells the 8-bit floats of ml_dtypes from raw bytes, so it is kept.
  if (written == "<V1") return ElementType{std::string(written), 1};
  return ElementType{absl::StrCat(ordered ? "<" : "|", name), bytes,
                     ordered && written.front() == '>'};
}

}  // namespace

std::string Excerpt(absl::string_view text) {
  return absl::StrCat("'", Printable(text.substr(0, 40)), "'");
}

absl::StatusOr<Literal> ParseLiteral(absl::string_view text) { return ConsumeLiteral(text); }

absl::StatusOr<Shape> ShapeOf(const Literal& tuple) {
  if (tuple.kind != Literal::Kind::kTuple || tuple.items.size() > kMaxDimensions) {
    return Damaged(Excerpt(tuple.text), " is not a shape");
  }
  Shape shape;
  for (const Literal& item : tuple.items) {
    // Python 2 wrote 3L.
    if (!absl::SimpleAtoi(absl::StripSuffix(item.text, "L"), &shape.emplace_back())) {
      return Damaged(Excerpt(tuple.text), " is not a shape");
    }
  }
  return shape;
}

absl::StatusOr<uint64_t> BytesOfElements(const Shape& shape, uint64_t element_bytes) {
  if (std::ranges::count(shape, 0) > 0) return 0;
  uint64_t bytes = element_bytes;
  for (const uint64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return Damaged("its shape is too large");
  }
  return bytes;
}

// A structured type lists (name, type) or (name, type, shape), with its padding as fields too.
absl::StatusOr<ElementType> TypeOf(const Literal& description) {
  if (description.kind == Literal::Kind::kString) return PlainType(description.text);
  if (description.kind != Literal::Kind::kList) {
    return Damaged(Excerpt(description.text), " is not a type");
  }
  ElementType type{std::string(description.text)};
  for (const Literal& field : description.items) {
    if (field.items.size() != 2 && field.items.size() != 3) {
      return Damaged(Excerpt(field.text), " is not a field");
    }
    ENCKE_ASSIGN(ElementType member, TypeOf(field.items[1]));
    ENCKE_ASSIGN(Shape shape, field.items.size() == 3 ? ShapeOf(field.items[2]) : Shape());
    ENCKE_ASSIGN(const uint64_t bytes, BytesOfElements(shape, member.bytes));
    const uint64_t offset = type.bytes;
    if (__builtin_add_overflow(type.bytes, bytes, &type.bytes)) {
      return Damaged("its type is too large");
    }
    if (member.big_endian) {
      type.big_endian = true;
      type.dtype.replace(field.items[1].text.data() - description.text.data(), member.dtype.size(),
                         member.dtype);
    }
    // A field with a title is named (title, name).
    const Literal& name =
        field.items[0].items.empty() ? field.items[0] : field.items[0].items.back();
    type.fields.push_back(
        {std::string(name.text), std::move(member), bytes, offset, std::move(shape)});
  }
  return type;
}

void ElementType::MakeLittleEndian(std::span<char> elements) const {
  if (!big_endian) return;
  if (fields.empty()) {
    // A complex element is two numbers, and a Unicode string has one number for each character.
    const uint64_t number = dtype[1] == 'U' ? 4 : bytes / (dtype[1] == 'c' ? 2 : 1);
    for (; elements.size() >= number; elements = elements.subspan(number)) {
      std::ranges::reverse(elements.first(number));
    }
    return;
  }
  while (!elements.empty()) {
    for (const Field& field : fields) {
      field.type.MakeLittleEndian(elements.first(field.bytes));
      elements = elements.subspan(field.bytes);
    }
  }
}

const ElementType::Field& ElementType::FieldAt(uint64_t offset) const {
  return *(std::ranges::upper_bound(fields, offset, {}, &Field::offset) - 1);
}

}  // namespace encke::numpy
