// CSV as people save it.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace encke::predictors {

using Cells = std::vector<std::string>;

// Calls `take` with each record that is not blank, and the number of the record's last line. Cells
// lose the spaces around them. An error begins with its line.
absl::Status SplitRecords(absl::string_view text, char separator,
                          absl::FunctionRef<absl::Status(Cells&, size_t line)> take);

void AppendRecord(std::string& text, const Cells& cells);

}  // namespace encke::predictors
