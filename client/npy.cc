#include "client/npy.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"

namespace encke::client {
namespace {

using numpy::BytesOfElements;
using numpy::Excerpt;
using numpy::Literal;

constexpr size_t kVersionEnd = kNpyMagic.size() + 2;

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return Invalid("the .npy header is damaged: ", parts...);
}

absl::StatusOr<const Literal*> EntryOf(const Literal& dictionary, absl::string_view key) {
  for (size_t at = 0; at < dictionary.items.size(); at += 2) {
    if (dictionary.items[at].text == key) return &dictionary.items[at + 1];
  }
  return Damaged("it has no '", key, "'");
}

absl::StatusOr<NpyHeader> ParseDictionary(absl::string_view text) {
  ENCKE_ASSIGN(const Literal dictionary, numpy::ParseLiteral(text));
  if (dictionary.kind != Literal::Kind::kDictionary) return Damaged("it is not a dictionary");
  ENCKE_ASSIGN(const Literal* description, EntryOf(dictionary, "descr"));
  ENCKE_ASSIGN(const Literal* order, EntryOf(dictionary, "fortran_order"));
  ENCKE_ASSIGN(const Literal* extents, EntryOf(dictionary, "shape"));
  if (order->text != "True" && order->text != "False") {
    return Damaged("fortran_order is neither True nor False");
  }
  ENCKE_ASSIGN(numpy::ElementType type, numpy::TypeOf(*description));
  ENCKE_ASSIGN(Shape shape, numpy::ShapeOf(*extents));
  return NpyHeader{{type.dtype, std::move(shape), order->text == "True"}, std::move(type)};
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

bool IsTableName(const std::filesystem::path& path) {
  return absl::EndsWithIgnoreCase(path.native(), ".csv") ||
         absl::EndsWithIgnoreCase(path.native(), ".tsv");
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
  ENCKE_ASSIGN(const uint64_t needed, BytesOfElements(header.layout.shape, header.type.bytes));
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
