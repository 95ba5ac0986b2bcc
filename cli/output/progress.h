// A transfer's progress, on one line of a terminal.
#pragma once

#include <cstdint>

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

 private:
  const bool on_terminal_;
  bool shown_ = false;
  // The last moment at which nothing had moved.
  absl::Time start_ = Now();
  absl::Time next_draw_ = absl::InfinitePast();
};

}  // namespace encke::cli
