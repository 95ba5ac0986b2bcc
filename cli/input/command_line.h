// Parses the program's arguments, and fills in a daemon's other flags from its settings.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "cli/input/flag_values.h"
#include "cli/output/console.h"

namespace encke::cli {

class Syntax;

// These flags are accepted before or after any command's name.
struct CommonFlags {
  std::string brokers;
  std::string token;
  std::string as_user;
  bool insecure = false;
  bool tcp_only = false;
  bool no_rdma = false;
  bool json = false;
  // Only daemons have this flag. It is here because `main` writes errors in the same format.
  OptionalText log_format;
};

struct Invocation {
  // Runs the command that was named. It prints its own report, but leaves an error to `main`.
  std::function<Outcome()> action;
  CommonFlags common;
  // For each flag that was not typed but has a setting: the variable, or the file and line.
  std::map<std::string, std::string> origins;
  // Owns what `action` refers to: every command's flags, and the parser that `manual` describes.
  std::vector<std::shared_ptr<void>> storage;
};

// `add_commands` declares the commands. If the user asks for help or the version, the action prints
// it. After an error, `invocation.common` still says in which format to report the error.
absl::Status ParseCommandLine(int argc, const char* const* argv, void (*add_commands)(Syntax&),
                              Invocation& invocation);

}  // namespace encke::cli
