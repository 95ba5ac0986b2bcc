// Text in aligned columns.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace encke::cli {

using Row = std::vector<std::string>;

// Escapes control characters, and also newlines and tabs, so that the text cannot fake a row.
std::string OneLine(absl::string_view text);

// Truncates a line that is too long, and ends it with three dots.
std::string CutLine(absl::string_view line, size_t max_characters);

// A row's last cell widens no column, so a short row may end in a remark that spans the rest.
std::string FormatTable(const std::vector<Row>& rows, absl::string_view indent = "");

}  // namespace encke::cli
