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

// A written `zeros` array of at most this size is returned without being requested.
inline constexpr uint64_t kInlineArrayBytes = 64 * kKiB;
// The limit on a call's values, symbols, `data` buffers and small returned zeros, taken together.
inline constexpr uint64_t kMaxInlineBytes = 4 * kMiB;

// INVALID_ARGUMENT if the launch, an argument, a symbol or an output is wrong, or if the reading is
// a refusal or wants headers. Without a signature, arguments must be positional and typed, and
// every buffer counts as written; otherwise the error is ABORTED and holds Clang's log.
absl::StatusOr<v1::Call> Bind(const v1::Reading& reading, const v1::Submission& submission);

// Like Bind, for a kernel whose signature is known. If `diagnostics` has errors, so does a refusal,
// which is then ABORTED.
absl::StatusOr<v1::Call> BindTo(const v1::Signature& signature, const std::string& diagnostics,
                                v1::Api api, const v1::Submission& submission);

// Like Bind, but leaves the launch, the cost and the rounds unset.
absl::StatusOr<v1::Call> BindArguments(const v1::Signature& signature,
                                       const v1::Submission& submission);

// Infers a parameter from its argument. Unset if the argument does not give a type.
std::optional<v1::Parameter> ImpliedParameter(const v1::Argument& argument, v1::Api api);

// Works out afresh the workload of one launch that someone else has bound. Unset if the call does
// not fit the signature.
std::optional<v1::Workload> WorkloadOf(const v1::Signature& signature, v1::Call call);

const std::string& KernelName(const v1::Reading& reading);

}  // namespace encke::kernels
