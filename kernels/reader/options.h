// How Clang is set up to stand in for a device's compiler.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// For Clang's front end, without the input file. Of the user's build options only those that
// change the meaning of the text are among them.
std::vector<std::string> ClangArguments(const v1::Program& program);

// The paths and texts of the system headers that those arguments rely on.
std::vector<std::pair<std::string, absl::string_view>> SystemHeaders(v1::Api api);

}  // namespace encke::kernels
