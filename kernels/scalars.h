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

// Null if there is none of that name.
const ScalarType* FindScalar(absl::string_view name);
// Only among those that NumPy has.
const ScalarType* FindScalar(char kind, uint64_t bytes);

// The type that starts a text such as int32:5, or null.
const ScalarType* WrittenType(absl::string_view text);

// The bytes that a kernel receives for a scalar or a vector.
absl::Status EncodeValue(absl::string_view text, const v1::Parameter& parameter,
                         std::string& bytes);

// Adds the components of an encoded value to the workload's scalars, if they are integers.
void AddIntegers(absl::string_view bytes, const v1::Parameter& parameter, v1::Workload& workload);

// The first component of an encoded value. Unset unless it is an integer, a float32 or a float64.
std::optional<double> DecodeScalar(absl::string_view bytes, const v1::Parameter& parameter);

// The start of a user's text, fit for a message.
std::string Quoted(absl::string_view text);

}  // namespace encke::kernels
