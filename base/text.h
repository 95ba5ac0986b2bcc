// Sanitizes text that came from users, compilers or kernels.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace encke {

// Replaces each byte that is not UTF-8 with '?', as protobuf's string fields demand.
std::string ValidUtf8(absl::string_view bytes);

// Like ValidUtf8, and escapes control characters except newline and tab, which terminals obey.
std::string Printable(absl::string_view bytes);

}  // namespace encke
