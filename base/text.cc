#include "base/text.h"

#include <google/protobuf/stubs/common.h>

#include "absl/strings/str_format.h"

namespace encke {

std::string ValidUtf8(absl::string_view bytes) {
  std::string repaired(bytes.size(), '\0');
  const char* valid = google::protobuf::internal::UTF8CoerceToStructurallyValid(
      std::string(bytes), repaired.data(), '?');
  return valid == repaired.data() ? repaired : std::string(bytes);
}

std::string Printable(absl::string_view bytes) {
  const std::string text = ValidUtf8(bytes);
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool c1_control = byte == 0xc2 && static_cast<uint8_t>(text[i + 1]) < 0xa0;
    if (c1_control) {
      absl::StrAppendFormat(&shown, "\\x%02x", static_cast<uint8_t>(text[++i]));
    } else if ((byte < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7f) {
      absl::StrAppendFormat(&shown, "\\x%02x", byte);
    } else {
      shown += text[i];
    }
  }
  return shown;
}

}  // namespace encke
