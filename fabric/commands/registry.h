// The list of all the commands in this build, and their help.
#pragma once

#include "fabric/commands/common.h"

namespace encke::fabric {

const Commands& AllCommands();
struct Description {
  std::vector<Parameter> parameters;
  std::vector<Parameter> result_fields;
};
Description Describe(const Command& command);
// Returns the help of the command `topic`, or else lists all whose names contain it.
absl::StatusOr<std::string> Help(const std::string& topic);

}  // namespace encke::fabric
