#include "broker/access/wire_format.h"

#include <optional>

namespace encke::broker {
namespace {

// As in protobuf's parser.
constexpr int kMaxMessageDepth = 100;

struct WireField {
  int number = 0;
  // Of a text, a message or a packed array.
  absl::string_view content;
};

std::optional<uint64_t> ConsumeVarint(absl::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

std::optional<WireField> ConsumeField(absl::string_view& bytes) {
  enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
  const std::optional<uint64_t> tag = ConsumeVarint(bytes);
  if (!tag) return std::nullopt;
  const uint64_t type = *tag & 7;
  std::optional<uint64_t> size = type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0;
  if (type == kVarint && !ConsumeVarint(bytes)) return std::nullopt;
  if (type == kDelimited) size = ConsumeVarint(bytes);
  if (!size || *size > bytes.size()) return std::nullopt;
  // The parser drops the bits of a tag past 32.
  const WireField field{static_cast<int>(static_cast<uint32_t>(*tag) >> 3),
                        bytes.substr(0, type == kDelimited ? *size : 0)};
  bytes.remove_prefix(*size);
  return field;
}

uint64_t CountFieldsAt(int depth, absl::string_view bytes,
                       const google::protobuf::Descriptor& type) {
  uint64_t count = 0;
  while (const std::optional<WireField> field = ConsumeField(bytes)) {
    ++count;
    const auto* known = field->content.empty() ? nullptr : type.FindFieldByNumber(field->number);
    if (known == nullptr) continue;
    if (known->is_packable()) count += field->content.size();
    if (known->message_type() != nullptr && depth < kMaxMessageDepth) {
      count += CountFieldsAt(depth + 1, field->content, *known->message_type());
    }
  }
  return count;
}

}  // namespace

uint64_t CountFields(absl::string_view encoding, const google::protobuf::Descriptor& type) {
  return CountFieldsAt(0, encoding, type);
}

size_t FirstFieldBytes(absl::string_view encoding) {
  absl::string_view rest = encoding;
  return ConsumeField(rest) ? encoding.size() - rest.size() : encoding.size();
}

}  // namespace encke::broker
