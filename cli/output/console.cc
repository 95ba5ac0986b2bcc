#include "cli/output/console.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/disk.h"
#include "base/text.h"
#include "cli/output/json.h"
#include "rpc/broker_list.h"

namespace encke::cli {
namespace {

int output_errno = 0;

bool WritePrintable(absl::string_view text, std::FILE* stream) {
  const std::string shown = Printable(text);
  return std::fwrite(shown.data(), 1, shown.size(), stream) == shown.size() &&
         std::fflush(stream) == 0;
}

// A full or failing disk has the same code as an exceeded limit, but is no fault of the request.
ExitStatus ExitStatusOfExhaustion(absl::string_view message) {
  const bool full = MentionsFullDisk(message);
  if (absl::StrContains(message, "the broker")) {
    // Filling etcd's quota counts as exceeding a limit.
    const bool unsaved = absl::StrContains(message, "cannot save its state") &&
                         !absl::StrContains(message, "etcd is full");
    if (full || unsaved) return ExitStatus::kNoBroker;
  }
  return full ? ExitStatus::kFailed : ExitStatus::kWrongRequest;
}

}  // namespace

ExitStatus ExitStatusOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return ExitStatus::kDone;
    case absl::StatusCode::kUnavailable:
      return ExitStatus::kNoBroker;
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kDataLoss:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kUnknown:
      return ExitStatus::kFailed;
    case absl::StatusCode::kResourceExhausted:
      return ExitStatusOfExhaustion(status.message());
    default:
      return ExitStatus::kWrongRequest;
  }
}

Outcome DaemonOutcome(const absl::Status& status) {
  if (status.ok()) return ExitStatus::kDone;
  if (rpc::MeansAccessDenied(status)) return status;
  return absl::InternalError(status.message());
}

void Print(absl::string_view text) {
  if (!WritePrintable(text, stdout)) output_errno = errno;
}

ExitStatus PrintResult(absl::string_view text) {
  Print(text);
  return ExitStatus::kDone;
}

void PrintErrorJson(absl::string_view message) { Print(Dump({{"error", std::string(message)}})); }

void Redraw(absl::string_view text) {
  // Move the cursor home, clear the screen and turn off line wrapping, which is restored after.
  const std::string screen = absl::StrCat("\x1b[H\x1b[J\x1b[?7l", Printable(text), "\x1b[?7h");
  if (std::fputs(screen.c_str(), stdout) < 0 || std::fflush(stdout) != 0) output_errno = errno;
}

void PrintStderr(absl::string_view text) { WritePrintable(text, stderr); }

absl::Status OutputStatus() {
  if (output_errno == 0) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("cannot write to standard output: ", std::strerror(output_errno)));
}

}  // namespace encke::cli
