// The progress of a transfer or a batch, on one line of a terminal.
#pragma once

#include <cstdint>
#include <string>

#include "base/clock.h"

namespace encke::cli {

// Shows nothing unless standard error is a terminal. Destruction clears the line.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Show(uint64_t done_bytes, uint64_t total_bytes);
  void ShowJobs(uint64_t done, uint64_t total, uint64_t failed);

 private:
  bool IsDue() const { return on_terminal_ && Now() >= next_draw_; }
  void Draw(const std::string& line);

  const bool on_terminal_;
  bool shown_ = false;
  // The last moment at which nothing had moved.
  absl::Time start_ = Now();
  uint64_t done_at_start_ = 0;
  absl::Time next_draw_ = absl::InfinitePast();
};

}  // namespace encke::cli
