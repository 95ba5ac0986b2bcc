#include "cli/output/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace encke::cli {
namespace {

constexpr size_t kColumnGap = 2;

size_t CountCharacters(absl::string_view utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string OneLine(absl::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"\n", "\\n"}, {"\t", "\\t"}});
}

std::string CutLine(absl::string_view line, size_t max_characters) {
  if (CountCharacters(line) <= max_characters) return std::string(line);
  size_t end = 0;
  for (size_t room = std::max<size_t>(max_characters, 3) - 3; room > 0; --room) {
    for (++end; (line[end] & 0xc0) == 0x80;) ++end;
  }
  return absl::StrCat(line.substr(0, end), "...");
}

std::string FormatTable(const std::vector<Row>& rows, absl::string_view indent) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::max(widths[i], CountCharacters(OneLine(row[i])));
    }
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = OneLine(row[i]);
      line += cell;
      if (i + 1 < row.size()) line.append(widths[i] - CountCharacters(cell) + kColumnGap, ' ');
    }
    absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table;
}

}  // namespace encke::cli
