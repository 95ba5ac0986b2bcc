// What every call of the runtime API has in common: the lock, and how errors reach the program.
#pragma once

#include <encke/runtime_api.cuh>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"

namespace encke::cudart {

// Thrown within a call, and returned from it.
struct Error {
  cudaError_t code;
};

inline void Require(bool holds, cudaError_t code = cudaErrorInvalidValue) {
  if (!holds) throw Error{code};
}

// Stores a call's result where the program asked.
template <typename To, typename Value>
void Store(To* to, const Value& value) {
  Require(to != nullptr);
  *to = value;
}

// Runs one call of the API, while no other runs.
cudaError_t Api(absl::FunctionRef<void()> call);

// As cudaGetErrorString, but the program has not asked.
const char* MessageOf(cudaError_t code);

// Writes a line to standard error, unless it is the same as the last.
void Say(absl::string_view text);

// Ends the program. It is for what would not fail on a GPU, and so what no program would check.
[[noreturn]] void Stop(absl::string_view cause);

// Many programs never ask whether a launch failed. Until this one does, it cannot read from the
// device or exit with status 0.
void NoteUncheckedFailure();
void RequireFailuresChecked();

// A program may expect its assertion to fail. So that counts as an unchecked failure only once a
// result that was due in the host's memory has not arrived.
void NoteFailedAssertion();
void NoteMissedResult();

}  // namespace encke::cudart
