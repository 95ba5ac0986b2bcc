#include "cli/output/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "base/units.h"

namespace encke::cli {
namespace {

constexpr absl::Duration kDrawEvery = absl::Milliseconds(80);
constexpr size_t kBarColumns = 24;

size_t TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void Overwrite(const std::string& line) { absl::FPrintF(stderr, "\r%s\x1b[K", line); }

// The line is never wider than `columns`.
std::string ProgressLine(uint64_t done_bytes, uint64_t total_bytes, double seconds,
                         size_t columns) {
  if (total_bytes == 0) return std::string("waiting for the buffer").substr(0, columns);
  const auto done = static_cast<double>(std::min(done_bytes, total_bytes));
  const double share = done / static_cast<double>(total_bytes);
  std::string bar(static_cast<size_t>(share * kBarColumns), '#');
  bar.resize(kBarColumns, '.');
  std::string line = absl::StrFormat("%3d%% [%s] %s of %s", static_cast<int>(100 * share), bar,
                                     FormatBytes(done_bytes), FormatBytes(total_bytes));
  if (done > 0 && seconds > 0) {
    absl::StrAppendFormat(&line, ", %s/s, %s left",
                          FormatBytes(static_cast<uint64_t>(done / seconds)),
                          FormatSeconds(seconds / share - seconds));
  }
  return line.substr(0, columns);
}

}  // namespace

ProgressBar::ProgressBar() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (shown_) Overwrite("");
}

void ProgressBar::Show(uint64_t done_bytes, uint64_t total_bytes) {
  if (total_bytes == 0) start_ = Now();
  if (!on_terminal_ || Now() < next_draw_) return;
  next_draw_ = After(kDrawEvery);
  shown_ = true;
  Overwrite(ProgressLine(done_bytes, total_bytes, SecondsSince(start_), TerminalColumns() - 1));
}

}  // namespace encke::cli
