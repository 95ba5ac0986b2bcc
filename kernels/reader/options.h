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

// Paths and texts.
using Headers = std::vector<std::pair<std::string, absl::string_view>>;

// The system headers that those arguments rely on.
Headers SystemHeaders(v1::Api api);

// In their place, for CUDA that is only preprocessed: nothing but prelude/marks.cuh.
Headers MarksOnly();

// Whether a header of this spelling is among CUDA's system headers.
bool HasStandIn(absl::string_view header);

// Of a file in prelude/.
absl::string_view PreludeText(const std::string& name);

}  // namespace encke::kernels
