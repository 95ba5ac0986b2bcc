// What the program tells its user: reports, remarks, errors and the exit status.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace encke::cli {

enum class ExitStatus { kDone = 0, kFailed = 1, kWrongRequest = 2, kNoBroker = 3 };
// What a command returns: an exit status, or an error that has not been printed yet.
using Outcome = absl::StatusOr<ExitStatus>;

ExitStatus ExitStatusOf(const absl::Status& status);
// For a daemon that has started. Its failure is no fault of the request, unless access was denied.
Outcome DaemonOutcome(const absl::Status& status);

// These write at once, to standard output and standard error, with control characters escaped.
void Print(absl::string_view text);
void PrintStderr(absl::string_view text);
// Prints the report of a command that has succeeded, and returns kDone.
ExitStatus PrintResult(absl::string_view text);
void PrintErrorJson(absl::string_view message);
// Replaces what the terminal shows. Lines that are too long for it are cut.
void Redraw(absl::string_view text);

// An error once anything that Print was given could not be written.
absl::Status OutputStatus();

}  // namespace encke::cli
