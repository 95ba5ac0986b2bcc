// Scalar types, and values of them written as text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "encke/v1/job.pb.h"

namespace encke::kernels {

struct ScalarType {
  // NumPy's names: float32 and <f4.
  const char* name;
  const char* dtype;

  // One of b, i, u and f, or V for a float that NumPy lacks.
  char kind() const { return dtype[1]; }
  uint64_t bytes() const { return dtype[2] - '0'; }
};

// Both return null if there is no such type.
const ScalarType* FindScalar(absl::string_view name);
// Finds only the types that NumPy has.
const ScalarType* FindScalar(char kind, uint64_t bytes);

// The type named at the start of a text such as int32:5, or null.
const ScalarType* TypePrefixOf(absl::string_view text);

// Parses a scalar or a vector into the bytes that the kernel receives.
absl::Status EncodeValue(absl::string_view text, const v1::Parameter& parameter,
                         std::string& bytes);

// Adds the components of an encoded value to the workload's scalars, if they are integers.
void AddIntegers(absl::string_view bytes, const v1::Parameter& parameter, v1::Workload& workload);

// The first component of an encoded value. Unset unless it is an integer, a float32 or a float64.
std::optional<double> DecodeScalar(absl::string_view bytes, const v1::Parameter& parameter);

// Quotes a user's text for a message, truncated and made printable.
std::string Quoted(absl::string_view text);

}  // namespace encke::kernels
