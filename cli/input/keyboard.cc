#include "cli/input/keyboard.h"

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>

#include "base/clock.h"
#include "base/fd.h"

namespace encke::cli {
namespace {

// A signal handler can reach nothing but a global.
termios terminal_before;

bool InForeground() { return tcgetpgrp(STDIN_FILENO) == getpgrp(); }

void RestoreTerminal() {
  if (InForeground()) tcsetattr(STDIN_FILENO, TCSANOW, &terminal_before);
}

extern "C" void RestoreTerminalAndDie(int number) {
  RestoreTerminal();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void ReadSingleKeys() {
  termios keys = terminal_before;
  keys.c_lflag &= ~(ICANON | ECHO);
  keys.c_cc[VMIN] = 1;
  keys.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &keys);
}

}  // namespace

Keyboard::Keyboard(bool listen)
    : listening_(listen && InForeground() && tcgetattr(STDIN_FILENO, &terminal_before) == 0) {
  if (!listening_) return;
  for (const int number : {SIGINT, SIGTERM, SIGQUIT}) std::signal(number, RestoreTerminalAndDie);
  ReadSingleKeys();
}

Keyboard::~Keyboard() {
  if (listening_) RestoreTerminal();
}

bool Keyboard::AwaitQuit(absl::Time deadline) const {
  if (listening_ && InForeground()) {
    // A shell sets the terminal its own way while the program is suspended.
    ReadSingleKeys();
    char key = 0;
    while (AwaitFd(STDIN_FILENO, POLLIN, deadline).ok() && read(STDIN_FILENO, &key, 1) == 1) {
      if (key == 'q' || key == 'Q') return true;
    }
  }
  PauseFor(deadline - Now());
  return false;
}

}  // namespace encke::cli
