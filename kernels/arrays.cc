#include "kernels/arrays.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/dtypes.h"
#include "kernels/members.h"
#include "kernels/plain_dtypes.h"
#include "kernels/scalars.h"

namespace encke::kernels {
namespace {

constexpr int kMaxRank = 64;
constexpr size_t kMaxBufferIdBytes = 512;

absl::Status TooLarge() {
  return Invalid("it is larger than ", FormatBytes(kMaxBufferBytes), ": check its shape");
}

// A vector's components become the last dimension. Types that NumPy lacks stay raw bytes.
absl::Status SetTypeOfZeros(const v1::Parameter& parameter, v1::Array& array) {
  const uint64_t element_bytes = std::max<uint64_t>(parameter.element_bytes(), 1);
  const std::optional<uint64_t> size =
      CheckedProduct(array.shape(), element_bytes, kMaxBufferBytes);
  if (!size) return TooLarge();
  array.set_size_bytes(*size);
  const ScalarType* type = FindScalar(parameter.scalar());
  if (type == nullptr) {
    array.set_dtype(StructuredDtype(parameter));
    if (array.dtype().empty()) array.clear_shape();
    return absl::OkStatus();
  }
  array.set_dtype(type->dtype);
  if (element_bytes > type->bytes()) array.add_shape(element_bytes / type->bytes());
  return absl::OkStatus();
}

// Returns the size in bytes, on which the data, the shape and size_bytes must all agree.
absl::StatusOr<uint64_t> ConsistentSize(const v1::Array& array, uint64_t item_bytes) {
  uint64_t size = array.has_data() ? array.data().size() : array.size_bytes();
  if (array.size_bytes() != 0 && array.size_bytes() != size) {
    return Invalid("size_bytes is ", array.size_bytes(), ", but the data has ", size);
  }
  if (size > kMaxBufferBytes) return TooLarge();
  if (array.dtype().empty()) return size;

  const std::optional<uint64_t> expected =
      CheckedProduct(array.shape(), item_bytes, kMaxBufferBytes);
  if (!expected) return TooLarge();
  if (array.has_zeros() && size == 0) size = *expected;
  if (size == *expected) return size;
  return Invalid("the shape (", absl::StrJoin(array.shape(), ","), ") of ", Quoted(array.dtype()),
                 " needs ", *expected, " bytes, but there are ", size);
}

// An unstructured dtype does not show where the padding is, so the array's shape must.
absl::Status CheckRowPadding(const v1::Parameter& parameter, const v1::Array& array,
                             uint64_t item_bytes) {
  if (!parameter.members().empty()) {
    if (!HoldsPlainNumbers(array.dtype()) || !HasPadding(MemberView::Of(parameter))) {
      return absl::OkStatus();
    }
    uint64_t row_bytes = item_bytes;
    for (int i = 0; i < array.shape_size() && row_bytes < parameter.element_bytes(); ++i) {
      row_bytes *= array.shape(array.fortran_order() ? i : array.shape_size() - 1 - i);
    }
    if (row_bytes == parameter.element_bytes()) return absl::OkStatus();
    return Invalid("its struct has ", parameter.element_bytes(), " bytes, padding included, and ",
                   "the rows of the shape (", absl::StrJoin(array.shape(), ","),
                   ") do not: give a structured array, or pad each row as the struct is");
  }
  if (parameter.lanes() != 3 || array.shape_size() < 2 || !PlainDtype::Parse(array.dtype())) {
    return absl::OkStatus();
  }
  const uint64_t row = array.shape(array.fortran_order() ? 0 : array.shape_size() - 1);
  if (row == 3 && parameter.element_bytes() == 4 * item_bytes) {
    return Invalid("an OpenCL vector of 3 takes the room of 4: pad each row of the data to 4");
  }
  if (row == 4 && parameter.element_bytes() == 3 * item_bytes) {
    return Invalid("a CUDA vector of 3 has no padding: give rows of 3, not of 4");
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> CheckedSize(const v1::Parameter& parameter, const v1::Array& array) {
  if (array.shape_size() > kMaxRank) return Invalid("it has more than ", kMaxRank, " dimensions");
  ENCKE_ASSIGN(const uint64_t item_bytes, CheckDtype(parameter, array.dtype()));
  ENCKE_ASSIGN(const uint64_t size, ConsistentSize(array, item_bytes));
  if (size > 0) ENCKE_TRY(CheckRowPadding(parameter, array, item_bytes));
  return size;
}

}  // namespace

std::optional<uint64_t> CheckedProduct(const google::protobuf::RepeatedField<uint64_t>& sizes,
                                       uint64_t factor, uint64_t limit) {
  for (const uint64_t size : sizes) {
    if (__builtin_mul_overflow(factor, size, &factor)) return std::nullopt;
  }
  return factor <= limit ? std::optional(factor) : std::nullopt;
}

absl::Status CompleteBuffer(const v1::Parameter& parameter, v1::Array& array) {
  if (array.content_case() == v1::Array::CONTENT_NOT_SET ||
      (array.has_buffer() && array.buffer().empty())) {
    return Invalid("the array has no content: set data, zeros or buffer");
  }
  if (array.buffer().size() > kMaxBufferIdBytes || array.checksum().size() > kMaxBufferIdBytes) {
    return Invalid("the buffer's id or checksum is longer than ", kMaxBufferIdBytes, " bytes");
  }
  // An empty file or zeros:0 is probably a mistake. An empty array with a type and shape is not.
  const bool may_be_empty = !array.dtype().empty() && !array.shape().empty();
  if (array.has_zeros() && array.dtype().empty() && array.size_bytes() == 0 &&
      !array.shape().empty()) {
    ENCKE_TRY(SetTypeOfZeros(parameter, array));
  }
  ENCKE_ASSIGN(const uint64_t size, CheckedSize(parameter, array));
  if (size == 0 && !may_be_empty)
    return Invalid("the buffer is empty: give at least one element, or null");
  if (parameter.element_bytes() != 0 && size % parameter.element_bytes() != 0) {
    return Invalid("the data has ", size, " bytes, which is not a whole number of ",
                   parameter.element_bytes(), "-byte elements: check its type and length");
  }
  array.set_size_bytes(size);
  return absl::OkStatus();
}

absl::Status CheckSharedBuffer(const v1::Parameter& parameter, const v1::Array& array) {
  return CheckedSize(parameter, array).status();
}

absl::Status CheckValueArray(const v1::Parameter& parameter, const v1::Array& array) {
  if (array.has_data()) {
    ENCKE_ASSIGN(const uint64_t size, CheckedSize(parameter, array));
    if (size == parameter.element_bytes()) return absl::OkStatus();
    return Invalid("it takes one value of ", parameter.element_bytes(),
                   " bytes, padding included, but the data has ", size);
  }
  return Invalid("it takes one value of ", parameter.element_bytes(), " bytes, not a buffer");
}

}  // namespace encke::kernels
