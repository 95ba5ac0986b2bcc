// Checks a submission against its kernel's signature.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/units.h"
#include "encke/v1/job.pb.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// Written zeros of at most this size are returned unasked.
inline constexpr uint64_t kInlineArrayBytes = 64 * kKiB;
// The most that a call holds in values, symbols, `data` buffers and small zeros that are returned.
inline constexpr uint64_t kMaxInlineBytes = 4 * kMiB;

// INVALID_ARGUMENT if the launch, an argument, a symbol or an output is wrong, or if the reading is
// a refusal or wants headers. Without a signature, arguments must be positional and typed, and
// every buffer counts as written; otherwise the error is ABORTED and holds Clang's log.
absl::StatusOr<v1::Call> Bind(const v1::Reading& reading, const v1::Submission& submission);

// The same, but for the launch, the cost and the rounds.
absl::StatusOr<v1::Call> BindArguments(const v1::Signature& signature,
                                       const v1::Submission& submission);

// What an argument says of its parameter. Unset if it leaves the type open.
std::optional<v1::Parameter> ImpliedParameter(const v1::Argument& argument, v1::Api api);

const std::string& KernelName(const v1::Reading& reading);

}  // namespace encke::kernels
