// Reads single keys from the terminal, for a command that keeps redrawing it.
#pragma once

#include "absl/time/time.h"

namespace encke::cli {

// Restores the terminal on destruction, or on a signal that ends the process. At most one may
// exist.
class Keyboard {
 public:
  // It listens only if this process is in the foreground of the terminal on standard input.
  explicit Keyboard(bool listen);
  Keyboard(const Keyboard&) = delete;
  Keyboard& operator=(const Keyboard&) = delete;
  ~Keyboard();

  // Returns true at once if q is pressed, and otherwise false at the deadline.
  bool AwaitQuit(absl::Time deadline) const;

 private:
  bool listening_ = false;
};

}  // namespace encke::cli
