#include "base/wire_format.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <optional>

namespace encke {
namespace {

// Protobuf's parser has the same limit.
constexpr int kMaxMessageDepth = 100;

struct WireField {
  int number = 0;
  // The bytes of a string, a message or a packed array. Empty for other fields.
  absl::string_view content;
};

// WireFormatLite::SkipField would skip a whole group as one field. Here a group's two tags are
// fields without content, so that the fields between them are counted too.
std::optional<WireField> ConsumeField(absl::string_view& bytes) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               bytes.size());
  uint32_t tag = 0;
  if (!input.ReadVarint32(&tag)) return std::nullopt;
  const Wire::WireType type = Wire::GetTagWireType(tag);
  const bool delimited = type == Wire::WIRETYPE_LENGTH_DELIMITED;
  uint64_t varint = 0;
  if ((delimited || type == Wire::WIRETYPE_VARINT) && !input.ReadVarint64(&varint))
    return std::nullopt;
  uint64_t size = type == Wire::WIRETYPE_FIXED64 ? 8 : type == Wire::WIRETYPE_FIXED32 ? 4 : 0;
  if (delimited) size = varint;
  const absl::string_view rest = bytes.substr(input.CurrentPosition());
  if (size > rest.size()) return std::nullopt;
  bytes = rest.substr(size);
  return WireField{Wire::GetTagFieldNumber(tag), rest.substr(0, delimited ? size : 0)};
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

}  // namespace encke
