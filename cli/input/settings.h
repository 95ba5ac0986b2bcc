// A daemon's settings from the environment and from its file, for the flags that were not given.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace encke::cli {

enum class FlagForm { kSwitch, kValue, kList };
struct Setting {
  std::vector<std::string> values;
  // The variable, or the file and its line.
  std::string origin;
};
// Both by the flag's name, without its dashes.
using FlagForms = std::map<std::string, FlagForm>;
using Settings = std::map<std::string, Setting>;

// ENCKE_DATA_LISTEN for data-listen.
std::string VariableFor(const std::string& flag);

// A variable comes before the file, which is TOML. A switch is "true" or "false".
absl::StatusOr<Settings> ReadSettings(const FlagForms& forms,
                                      const std::optional<std::string>& file);

}  // namespace encke::cli
