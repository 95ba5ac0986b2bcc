// A daemon's settings from the environment and from its file, for the flags that were not given.
#pragma once

#include <map>

#include "cli/input/flag_values.h"

namespace encke::cli {

enum class FlagForm { kSwitch, kValue, kList };
struct Setting {
  Words values;
  // The variable, or the file and its line.
  std::string origin;
};
// Both by the flag's name, without its dashes.
using FlagForms = std::map<std::string, FlagForm>;
using Settings = std::map<std::string, Setting>;

// The value of an environment variable, which is empty if the variable is not set.
std::string Environment(const std::string& name);
// ENCKE_DATA_LISTEN for data-listen.
std::string VariableFor(const std::string& flag);

// A variable comes before the file, which is TOML. A switch is "true" or "false".
absl::StatusOr<Settings> ReadSettings(const FlagForms& forms, const OptionalText& file);

}  // namespace encke::cli
