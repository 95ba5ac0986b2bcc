// Reads a daemon's settings from ENCKE_* variables and from its TOML file.
#pragma once

#include <map>

#include "cli/input/flag_values.h"

namespace encke::cli {

enum class FlagKind { kSwitch, kValue, kList };
struct Setting {
  Words values;
  // The variable, or the file and its line.
  std::string origin;
};
// Both maps are keyed by the flag's name, without its leading dashes.
using FlagKinds = std::map<std::string, FlagKind>;
using Settings = std::map<std::string, Setting>;

// ENCKE_DATA_LISTEN for data-listen.
std::string VariableFor(const std::string& flag);

// A variable overrides the file. The value of a switch is "true" or "false".
absl::StatusOr<Settings> ReadSettings(const FlagKinds& kinds, const OptionalText& file);

}  // namespace encke::cli
