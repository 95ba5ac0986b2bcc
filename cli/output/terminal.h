// The size of the terminal that the program writes to.
#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace encke::cli {

struct ScreenSize {
  size_t lines = SIZE_MAX;
  size_t columns = SIZE_MAX;
};

inline ScreenSize TerminalSize(int fd = STDOUT_FILENO) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0)
    return {.lines = 24};
  return {.lines = size.ws_row, .columns = size.ws_col};
}

}  // namespace encke::cli
