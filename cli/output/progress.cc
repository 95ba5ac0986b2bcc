#include "cli/output/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/units.h"
#include "cli/output/terminal.h"

namespace encke::cli {
namespace {

constexpr absl::Duration kDrawEvery = absl::Milliseconds(80);
constexpr size_t kBarColumns = 24;

void Overwrite(const std::string& line) { absl::FPrintF(stderr, "\r%s\x1b[K", line); }

std::string Bar(double share) {
  std::string bar(static_cast<size_t>(share * kBarColumns), '#');
  bar.resize(kBarColumns, '.');
  return absl::StrFormat("%3d%% [%s] ", static_cast<int>(100 * share), bar);
}

std::string TransferLine(uint64_t done_bytes, uint64_t total_bytes, double seconds) {
  if (total_bytes == 0) return "waiting for the buffer";
  const auto done = static_cast<double>(std::min(done_bytes, total_bytes));
  const double share = done / static_cast<double>(total_bytes);
  std::string line =
      absl::StrCat(Bar(share), FormatBytes(done_bytes), " of ", FormatBytes(total_bytes));
  if (done > 0 && seconds > 0) {
    absl::StrAppendFormat(&line, ", %s/s, %s left",
                          FormatBytes(static_cast<uint64_t>(done / seconds)),
                          FormatSeconds(seconds / share - seconds));
  }
  return line;
}

}  // namespace

ProgressBar::ProgressBar() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (shown_) Overwrite("");
}

void ProgressBar::Show(uint64_t done_bytes, uint64_t total_bytes) {
  if (total_bytes == 0) start_ = Now();
  if (IsDue()) Draw(TransferLine(done_bytes, total_bytes, SecondsSince(start_)));
}

void ProgressBar::ShowJobs(uint64_t done, uint64_t total, uint64_t failed) {
  if (!IsDue() || total == 0) return;
  if (!shown_) done_at_start_ = done;
  std::string line = absl::StrCat(Bar(static_cast<double>(done) / static_cast<double>(total)), done,
                                  " of ", total, " jobs");
  if (failed > 0) absl::StrAppend(&line, ", ", failed, " failed");
  if (done > done_at_start_) {
    const double each = SecondsSince(start_) / static_cast<double>(done - done_at_start_);
    absl::StrAppend(&line, ", ", FormatSeconds(each * static_cast<double>(total - done)), " left");
  }
  Draw(line);
}

void ProgressBar::Draw(const std::string& line) {
  next_draw_ = After(kDrawEvery);
  shown_ = true;
  Overwrite(line.substr(0, TerminalSize(STDERR_FILENO).columns - 1));
}

}  // namespace encke::cli
