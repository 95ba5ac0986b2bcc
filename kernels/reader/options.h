// How Clang is set up to stand in for a device's compiler.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// The arguments for Clang's front end, without the input file. They include only those of the
// user's build options that change the meaning of the source.
std::vector<std::string> ClangArguments(const v1::Program& program);

// The path and the text of each header.
using Headers = std::vector<std::pair<std::string, std::string>>;

// The system headers that those arguments rely on.
Headers SystemHeaders(v1::Api api);

// Replaces SystemHeaders for CUDA that is only preprocessed. It holds only prelude/marks.cuh.
Headers PreprocessOnlyHeaders();

// Whether the prelude has a stub for this CUDA or C library header.
bool HasStub(absl::string_view header);

// Returns the text of a file in prelude/, or of encke/NAME in cuda/include.
absl::string_view PreludeText(const std::string& name);

}  // namespace encke::kernels
