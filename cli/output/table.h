// Text in aligned columns.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace encke::cli {

using Row = std::vector<std::string>;

// Printable, with newlines and tabs spelled out too, so that the text cannot fake a row.
std::string OneLine(absl::string_view text);

// Ends in three dots if it had more characters.
std::string CutLine(absl::string_view line, size_t most_characters);

// A row's last cell widens no column, so a short row may end in a remark that spans the rest.
std::string FormatTable(const std::vector<Row>& rows, absl::string_view indent = "");

}  // namespace encke::cli
