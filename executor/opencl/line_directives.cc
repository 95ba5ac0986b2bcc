#include "executor/opencl/line_directives.h"

#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace encke::opencl {
namespace {

// "FILE:LINE" for a line of `text`. Unset if no directive comes before it.
std::optional<std::string> OriginalLocation(absl::string_view text, int64_t wanted_line) {
  std::optional<std::string> place;
  int64_t number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (++number >= wanted_line) break;
    if (!absl::ConsumePrefix(&line, "#line ")) continue;
    const size_t open = line.find('"');
    const size_t close = line.rfind('"');
    int next_line = 0;
    if (open == close || !absl::SimpleAtoi(line.substr(0, open), &next_line)) continue;
    place = absl::StrCat(line.substr(open + 1, close - open - 1), ":",
                         next_line + wanted_line - number - 1);
  }
  return place;
}

std::string RewriteLogLine(absl::string_view line, const v1::Program& program) {
  constexpr absl::string_view kIncluded = "In file included from ";
  absl::string_view rest = line;
  const bool included = absl::ConsumePrefix(&rest, kIncluded);
  const std::vector<absl::string_view> parts = absl::StrSplit(rest, absl::MaxSplits(':', 2));
  int number = 0;
  if (parts.size() < 3 || !absl::SimpleAtoi(parts[1], &number)) return std::string(line);
  for (int at = 0; at < program.files_size(); ++at) {
    const v1::ProgramFile& file = program.files(at);
    const bool is_main = parts[0] == "input.cl" || parts[0] == "<kernel>";
    if (at == 0 ? !is_main : parts[0] != "./" + file.name()) continue;
    if (const auto place = OriginalLocation(file.text(), number)) {
      return absl::StrCat(included ? kIncluded : "", *place, ":", parts[2]);
    }
  }
  return std::string(line);
}

}  // namespace

std::string ApplyLineDirectives(const std::string& log, const v1::Program& program) {
  std::vector<std::string> lines = absl::StrSplit(log, '\n');
  for (std::string& line : lines) line = RewriteLogLine(line, program);
  return absl::StrJoin(lines, "\n");
}

}  // namespace encke::opencl
