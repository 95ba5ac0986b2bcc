#include "predictors/csv.h"

#include <csv.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace encke::predictors {
namespace {

// Spreadsheets and web pages leave spaces that look like others, or cannot be seen.
std::string WithPlainSpaces(absl::string_view cell) {
  const std::string plain = absl::StrReplaceAll(cell, {{"\u00a0", " "},
                                                       {"\u2007", " "},
                                                       {"\u2009", " "},
                                                       {"\u202f", " "},
                                                       {"\u3000", " "},
                                                       {"\u200b", ""},
                                                       {"\u2060", ""},
                                                       {"\ufeff", ""}});
  return std::string(absl::StripAsciiWhitespace(plain));
}

}  // namespace

absl::Status SplitRecords(absl::string_view text, char separator,
                          absl::FunctionRef<absl::Status(Cells&, size_t line)> take) {
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  if (absl::StrContains(text, '\0'))
    return Invalid("line 1: it is not UTF-8; save it as CSV UTF-8");
  struct State {
    decltype(take) on_record;
    Cells cells;
    size_t line = 1;
    absl::Status status;
  } state{take};
  const auto on_cell = [](void* bytes, size_t size, void* data) {
    static_cast<State*>(data)->cells.push_back(
        WithPlainSpaces({static_cast<const char*>(bytes), size}));
  };
  const auto on_record = [](int, void* data) {
    State& current = *static_cast<State*>(data);
    if (current.status.ok() && !std::ranges::all_of(current.cells, &std::string::empty)) {
      current.status = current.on_record(current.cells, current.line);
    }
    current.cells.clear();
  };
  csv_parser parser;
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  const absl::Cleanup free = [&] { csv_free(&parser); };
  csv_set_delim(&parser, separator);
  size_t last_whole_line = 0;
  for (; !text.empty() && state.status.ok(); ++state.line) {
    size_t length = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
    if (absl::StartsWith(text.substr(length - 1), "\r\n")) ++length;
    if (csv_parse(&parser, text.data(), length, on_cell, on_record, &state) != length) {
      return Invalid("line ", state.line,
                     ": a quote is out of place; write one inside quotes as \"\"");
    }
    if (parser.quoted == 0 && state.cells.empty()) last_whole_line = state.line;
    text.remove_prefix(length);
  }
  --state.line;
  if (csv_fini(&parser, on_cell, on_record, &state) != 0 && state.status.ok()) {
    return Invalid("line ", last_whole_line + 1, ": a quote is never closed");
  }
  return Annotate(state.status, "line ", state.line);
}

void AppendRecord(std::string& text, const Cells& cells) {
  const auto append = [](std::string* out, const std::string& cell) {
    if (cell.find_first_of(",\"\r\n") == std::string::npos) return absl::StrAppend(out, cell);
    absl::StrAppend(out, "\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
  };
  absl::StrAppend(&text, absl::StrJoin(cells, ",", append), "\n");
}

}  // namespace encke::predictors
