#include "client/npy.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"

namespace encke::client {
namespace {

constexpr size_t kVersionEnd = kNpyMagic.size() + 2;
constexpr size_t kMaxDimensions = 64;

// A Python literal, of the kinds that a header holds.
struct Literal {
  enum class Kind { kString, kWord, kTuple, kList, kDictionary };
  Kind kind;
  // As written, but a string is without its quotes.
  absl::string_view text;
  // For a dictionary, keys and values in turn.
  std::vector<Literal> items;
};

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return Invalid("the .npy header is damaged: ", parts...);
}

std::string Excerpt(absl::string_view text) {
  return absl::StrCat("'", Printable(text.substr(0, 40)), "'");
}

bool ConsumeToken(absl::string_view& rest, absl::string_view token) {
  rest = absl::StripLeadingAsciiWhitespace(rest);
  return absl::ConsumePrefix(&rest, token);
}

absl::StatusOr<Literal> ConsumeString(absl::string_view& rest) {
  for (size_t at = 1; at < rest.size(); at += rest[at] == '\\' ? 2 : 1) {
    if (rest[at] != rest.front()) continue;
    const Literal string{Literal::Kind::kString, rest.substr(1, at - 1)};
    rest.remove_prefix(at + 1);
    return string;
  }
  return Damaged("a string has no end");
}

absl::StatusOr<Literal> ConsumeLiteral(absl::string_view& rest, int depth = 0) {
  constexpr int kMaxDepth = 32;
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

struct ElementType {
  std::string dtype;
  uint64_t bytes = 0;
};

// Spells the byte order as NumPy does, which other writers may not.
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
  if (ordered && written.front() == '>') {
    return Invalid("its type ", Excerpt(written), " is big-endian, and devices are little-endian; ",
                   "save array.astype(array.dtype.newbyteorder('<')) instead");
  }
  return ElementType{absl::StrCat(ordered ? "<" : "|", name), bytes};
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
    ENCKE_ASSIGN(const ElementType member, TypeOf(field.items[1]));
    ENCKE_ASSIGN(const Shape shape, field.items.size() == 3 ? ShapeOf(field.items[2]) : Shape());
    ENCKE_ASSIGN(const uint64_t bytes, BytesOfElements(shape, member.bytes));
    if (__builtin_add_overflow(type.bytes, bytes, &type.bytes)) {
      return Damaged("its type is too large");
    }
  }
  return type;
}

absl::StatusOr<const Literal*> EntryOf(const Literal& dictionary, absl::string_view key) {
  for (size_t at = 0; at < dictionary.items.size(); at += 2) {
    if (dictionary.items[at].text == key) return &dictionary.items[at + 1];
  }
  return Damaged("it has no '", key, "'");
}

absl::StatusOr<NpyHeader> ParseDictionary(absl::string_view text) {
  ENCKE_ASSIGN(const Literal dictionary, ConsumeLiteral(text));
  if (dictionary.kind != Literal::Kind::kDictionary) return Damaged("it is not a dictionary");
  ENCKE_ASSIGN(const Literal* description, EntryOf(dictionary, "descr"));
  ENCKE_ASSIGN(const Literal* order, EntryOf(dictionary, "fortran_order"));
  ENCKE_ASSIGN(const Literal* extents, EntryOf(dictionary, "shape"));
  if (order->text != "True" && order->text != "False") {
    return Damaged("fortran_order is neither True nor False");
  }
  ENCKE_ASSIGN(ElementType type, TypeOf(*description));
  ENCKE_ASSIGN(Shape shape, ShapeOf(*extents));
  return NpyHeader{{std::move(type.dtype), std::move(shape), order->text == "True"}, type.bytes};
}

std::string Latin1ToUtf8(absl::string_view text) {
  std::string converted;
  for (const uint8_t byte : text) {
    if (byte >= 0x80) converted += static_cast<char>(0xc0 | byte >> 6);
    converted += static_cast<char>(byte >= 0x80 ? 0x80 | (byte & 0x3f) : byte);
  }
  return converted;
}

std::string TupleText(const Shape& shape) {
  return absl::StrCat("(", absl::StrJoin(shape, ", "), shape.size() == 1 ? ",)" : ")");
}

}  // namespace

bool IsNpyName(const std::filesystem::path& path) {
  return absl::EndsWithIgnoreCase(path.native(), ".npy");
}

absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view start, uint64_t file_bytes) {
  const auto truncated = [&] {
    return Invalid("it is truncated: it ends inside its header, after ", file_bytes, " bytes");
  };
  if (start.empty()) return Invalid("it is empty, so it is not a .npy file");
  if (!absl::StartsWith(kNpyMagic, start.substr(0, kNpyMagic.size()))) {
    return Invalid("it is not a .npy file; write it with numpy.save or, if it holds raw bytes, ",
                   "give it another extension");
  }
  if (start.size() < kVersionEnd) return truncated();
  const int version = static_cast<uint8_t>(start[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    return Invalid("it has .npy format version ", version, ", and only 1 to 3 are known");
  }
  const size_t text_offset = kVersionEnd + (version == 1 ? 2 : 4);
  if (start.size() < text_offset) return truncated();
  uint64_t text_bytes = 0;
  for (size_t at = text_offset; at > kVersionEnd; --at) {
    text_bytes = text_bytes << 8 | static_cast<uint8_t>(start[at - 1]);
  }
  const uint64_t data_offset = text_offset + text_bytes;
  if (data_offset > kMaxNpyHeaderBytes) {
    return Invalid("its header is larger than the limit of ", FormatBytes(kMaxNpyHeaderBytes));
  }
  if (start.size() < data_offset) return truncated();

  const absl::string_view text = start.substr(text_offset, text_bytes);
  ENCKE_ASSIGN(NpyHeader header,
               ParseDictionary(version == 3 ? ValidUtf8(text) : Latin1ToUtf8(text)));
  header.data_offset = data_offset;
  ENCKE_ASSIGN(const uint64_t needed, BytesOfElements(header.layout.shape, header.element_bytes));
  const uint64_t present = file_bytes - data_offset;
  if (present == needed) return header;
  return Invalid(present < needed ? "it is truncated" : "it is too long for one array", ": shape ",
                 TupleText(header.layout.shape), " of ", Excerpt(header.layout.dtype), " takes ",
                 needed, " bytes, and ", present, " follow the header");
}

absl::StatusOr<std::string> FormatNpyHeader(const Layout& layout, uint64_t size_bytes) {
  if (layout.dtype.empty()) return FormatNpyHeader({"|u1", {size_bytes}}, size_bytes);
  const absl::string_view quote = layout.dtype.front() == '[' ? "" : "'";
  std::string text = absl::StrCat("{'descr': ", quote, layout.dtype, quote,
                                  ", 'fortran_order': ", layout.fortran_order ? "True" : "False",
                                  ", 'shape': ", TupleText(layout.shape), ", }");
  // The elements start at a multiple of this.
  constexpr size_t kAlignment = 64;
  int version = text.size() + kAlignment > UINT16_MAX ? 2 : 1;
  if (!std::ranges::all_of(text, absl::ascii_isascii)) version = 3;
  const size_t length_bytes = version == 1 ? 2 : 4;
  text.append(kAlignment - 1 - (kVersionEnd + length_bytes + text.size()) % kAlignment, ' ');
  text += '\n';

  std::string header(kNpyMagic);
  header += {static_cast<char>(version), 0};
  for (size_t at = 0; at < length_bytes; ++at) header += static_cast<char>(text.size() >> 8 * at);
  header += text;
  ENCKE_TRY(Annotate(ParseNpyHeader(header, header.size() + size_bytes).status(),
                     "the array cannot be saved as .npy"));
  return header;
}

}  // namespace encke::client
