#include "kernels/arrays.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/numpy_types.h"
#include "base/status.h"
#include "kernels/scalars.h"

namespace encke::kernels {
namespace {

constexpr int kMaxRank = 64;
constexpr size_t kMaxDtypeBytes = 64 * kKiB;
constexpr size_t kMaxBufferIdBytes = 512;

// A dtype that is not structured, such as <f4.
struct PlainDtype {
  char order = 0;
  char kind = 0;
  uint64_t bytes = 0;
};

bool IsStructured(absl::string_view dtype) { return absl::StartsWith(dtype, "["); }

std::optional<PlainDtype> ParsePlain(absl::string_view text) {
  uint32_t bytes = 0;
  if (text.size() < 3 || !absl::StrContains("<>|=", text[0]) ||
      !absl::StrContains("biufcSV", text[1]) || !absl::SimpleAtoi(text.substr(2), &bytes)) {
    return std::nullopt;
  }
  return PlainDtype{text[0], text[1], bytes};
}

bool Fits(const PlainDtype& data, const ScalarType& wanted) {
  if (data.kind == 'c') return wanted.kind() == 'f' && data.bytes == 2 * wanted.bytes();
  if (data.kind == 'V') return true;
  if (data.kind == 'S' || data.kind == 'b') return wanted.bytes() == 1;
  return data.kind == wanted.kind() && data.bytes == wanted.bytes();
}

absl::Status CheckPlain(absl::string_view text, const PlainDtype& data, const ScalarType* wanted) {
  if (data.order == '>' && data.bytes > 1) {
    return Invalid("the data is big-endian (", text, "): convert it with astype('<", text.substr(1),
                   "')");
  }
  if (wanted == nullptr || Fits(data, *wanted)) return absl::OkStatus();
  if (data.kind == 'S') {
    return Invalid("it takes ", wanted->name, ", but the data is text: read its numbers with ",
                   "numpy.loadtxt, and save them with numpy.save");
  }
  std::string given(text);
  if (const ScalarType* known = FindScalar(data.kind, data.bytes)) {
    given = known->name;
  } else if (data.kind == 'c' || data.kind == 'f') {
    given = absl::StrCat(data.kind == 'c' ? "complex" : "float", 8 * data.bytes);
  }
  return Invalid("it takes ", wanted->name, ", but the data is ", given,
                 ": convert it with astype('", wanted->name, "')");
}

absl::Status CheckDtype(const v1::Parameter& parameter, const std::string& dtype) {
  if (dtype.empty()) return absl::OkStatus();
  const ScalarType* wanted = FindScalar(parameter.scalar());
  if (IsStructured(dtype) && dtype.size() <= kMaxDtypeBytes) {
    for (const absl::string_view word : absl::StrSplit(dtype, '\'')) {
      const std::optional<PlainDtype> field = ParsePlain(word);
      if (field) ENCKE_TRY(Annotate(CheckPlain(word, *field, wanted), "in a field of its records"));
    }
    return absl::OkStatus();
  }
  const std::optional<PlainDtype> plain = ParsePlain(dtype);
  if (!plain) return Invalid("a kernel cannot take the dtype ", Quoted(dtype), ": give numbers");
  return CheckPlain(dtype, *plain, wanted);
}

absl::Status CheckMember(const v1::Parameter& parameter, const v1::Member& member,
                         uint64_t offset_bytes, const numpy::ElementType& record) {
  const numpy::ElementType::Field* field = record.FieldAt(offset_bytes);
  const std::string& dtype = field != nullptr ? field->type.dtype : record.dtype;
  const std::optional<PlainDtype> data = ParsePlain(dtype);
  const bool misnamed = field != nullptr && field->name != member.name() &&
                        std::ranges::count(parameter.members(), field->name, &v1::Member::name) > 0;
  if (data && Fits(*data, *FindScalar(member.scalar())) && !misnamed) return absl::OkStatus();
  return Invalid("its struct has the ", member.scalar(), " `", member.name(), "` at byte ",
                 offset_bytes, ", where the data has ", dtype,
                 field != nullptr ? " " + Quoted(field->name) : "",
                 ": give a structured array with the struct's fields in their order, or raw bytes");
}

absl::Status CheckMembers(const v1::Parameter& parameter, const std::string& dtype) {
  if (parameter.members().empty() || dtype.empty() || dtype == "|u1" || dtype == "|i1") {
    return absl::OkStatus();
  }
  numpy::ElementType record{dtype};
  if (IsStructured(dtype)) {
    ENCKE_ASSIGN(const numpy::Literal fields, numpy::ParseLiteral(dtype));
    ENCKE_ASSIGN(record, numpy::TypeOf(fields));
  }
  for (const v1::Member& member : parameter.members()) {
    const uint64_t last_bytes = (member.count() - 1) * FindScalar(member.scalar())->bytes();
    ENCKE_TRY(CheckMember(parameter, member, member.offset_bytes(), record));
    ENCKE_TRY(CheckMember(parameter, member, member.offset_bytes() + last_bytes, record));
  }
  return absl::OkStatus();
}

absl::Status TooLarge() {
  return Invalid("it is larger than ", FormatBytes(kMaxBufferBytes), ": check its shape");
}

// A vector's components become a last dimension. Structs stay raw bytes.
absl::Status TypeZeros(const v1::Parameter& parameter, v1::Array& array) {
  const uint64_t element_bytes = std::max<uint64_t>(parameter.element_bytes(), 1);
  const std::optional<uint64_t> size = Product(array.shape(), element_bytes, kMaxBufferBytes);
  if (!size) return TooLarge();
  array.set_size_bytes(*size);
  const ScalarType* type = FindScalar(parameter.scalar());
  if (type == nullptr) {
    array.clear_shape();
    return absl::OkStatus();
  }
  array.set_dtype(type->dtype);
  if (element_bytes > type->bytes()) array.add_shape(element_bytes / type->bytes());
  return absl::OkStatus();
}

// The size in bytes, on which content, shape and size_bytes must agree.
absl::StatusOr<uint64_t> AgreedSize(const v1::Parameter& parameter, const v1::Array& array) {
  uint64_t size = array.has_data() ? array.data().size() : array.size_bytes();
  if (array.size_bytes() != 0 && array.size_bytes() != size) {
    return Invalid("size_bytes is ", array.size_bytes(), ", but the data has ", size);
  }
  if (size > kMaxBufferBytes) return TooLarge();
  if (array.dtype().empty()) return size;

  const std::optional<PlainDtype> plain = ParsePlain(array.dtype());
  const uint64_t item_bytes = plain ? plain->bytes : parameter.element_bytes();
  const std::optional<uint64_t> expected = Product(array.shape(), item_bytes, kMaxBufferBytes);
  if (!expected) return TooLarge();
  if (array.has_zeros() && size == 0) size = *expected;
  if (size == *expected) return size;
  if (plain) {
    return Invalid("the shape (", absl::StrJoin(array.shape(), ","), ") of ", array.dtype(),
                   " needs ", *expected, " bytes, but there are ", size);
  }
  // Records may stand for any number of scalars, but only for one struct each.
  if (item_bytes == 0 || !parameter.scalar().empty()) return size;
  return Invalid("its struct has ", item_bytes, " bytes, but the data's records have ",
                 size / std::max<uint64_t>(*expected / item_bytes, 1),
                 ": match the fields and their padding, as np.dtype(..., align=True) does");
}

absl::StatusOr<uint64_t> CheckedSize(const v1::Parameter& parameter, const v1::Array& array) {
  if (array.shape_size() > kMaxRank) return Invalid("it has more than ", kMaxRank, " dimensions");
  ENCKE_TRY(CheckDtype(parameter, array.dtype()));
  ENCKE_ASSIGN(const uint64_t size, AgreedSize(parameter, array));
  ENCKE_TRY(CheckMembers(parameter, array.dtype()));
  return size;
}

bool HasUnpaddedRows(const v1::Parameter& parameter, const v1::Array& array) {
  if (parameter.lanes() != 3 || array.shape_size() < 2) return false;
  const std::optional<PlainDtype> plain = ParsePlain(array.dtype());
  return plain && array.shape(array.fortran_order() ? 0 : array.shape_size() - 1) == 3 &&
         parameter.element_bytes() == 4 * plain->bytes;
}

}  // namespace

std::optional<uint64_t> Product(const google::protobuf::RepeatedField<uint64_t>& sizes,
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
  // An empty file or zeros:0 is likelier a mistake than is an array that says that it has nothing.
  const bool may_be_empty = !array.dtype().empty() && !array.shape().empty();
  if (array.has_zeros() && array.dtype().empty() && array.size_bytes() == 0 &&
      !array.shape().empty()) {
    ENCKE_TRY(TypeZeros(parameter, array));
  }
  ENCKE_ASSIGN(const uint64_t size, CheckedSize(parameter, array));
  if (size == 0 && !may_be_empty)
    return Invalid("the buffer is empty: give at least one element, or null");
  if (HasUnpaddedRows(parameter, array)) {
    return Invalid("an OpenCL vector of 3 takes the room of 4: pad each row of the data to 4");
  }
  if (parameter.element_bytes() != 0 && size % parameter.element_bytes() != 0) {
    return Invalid("the data has ", size, " bytes, which is not a whole number of ",
                   parameter.element_bytes(), "-byte elements: check its type and length");
  }
  array.set_size_bytes(size);
  return absl::OkStatus();
}

absl::Status CheckElementType(const v1::Parameter& element, const std::string& dtype) {
  ENCKE_TRY(CheckDtype(element, dtype));
  return CheckMembers(element, dtype);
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
