// The layout of a parameter's element, as the reader describes it, and its NumPy type.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// The values of Member.scalar that are not numeric types.
inline constexpr char kPointer[] = "pointer";
inline constexpr char kBitField[] = "bit-field";

// The limit on the length of a structured dtype's text.
inline constexpr size_t kMaxDtypeBytes = 64 << 10;

using Members = google::protobuf::RepeatedPtrField<v1::Member>;

// A member, or a parameter's whole element: `elements` consecutive numbers, vectors or structs. The
// view points into the message from which it was made.
struct MemberView {
  static MemberView Of(const v1::Member& member);
  static MemberView Of(const v1::Parameter& parameter);

  uint64_t bytes() const { return elements * stride; }
  bool has_members() const { return members != nullptr && !members->empty(); }

  absl::string_view name;
  absl::string_view scalar;
  absl::string_view type_name;
  uint64_t elements = 1;
  uint64_t stride = 0;
  // The components of a vector. An OpenCL vector of 3 has the stride of 4.
  uint64_t lanes = 1;
  bool is_union = false;
  const Members* members = nullptr;
  const google::protobuf::RepeatedField<uint64_t>* dimensions = nullptr;
};

// The member's shape as a field of a structured dtype. In an array, a vector of 3 includes padding.
std::vector<uint64_t> FieldShape(const MemberView& member);

bool HasPadding(const MemberView& member);

// The structured type of a struct or a union, as a .npy header has it. Fields cannot overlap there,
// so a union is given as the first of its largest members. Empty if the parameter has no members,
// or too many. Kernel.dtype in the Python client gives the same.
std::string StructuredDtype(const v1::Parameter& parameter);

}  // namespace encke::kernels
