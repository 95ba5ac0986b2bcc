#include "kernels/dtypes.h"

#include <numeric>

#include "absl/strings/match.h"
#include "base/numpy_types.h"
#include "base/status.h"
#include "base/text.h"
#include "kernels/members.h"
#include "kernels/plain_dtypes.h"
#include "kernels/record_matcher.h"

namespace encke::kernels {
namespace {

// Far more than any device has, and low enough that offsets into a few records cannot overflow.
constexpr uint64_t kMaxRecordBytes = uint64_t{1} << 48;

absl::Status CheckNumbers(const PlainDtype& data, const ScalarType& wanted) {
  if (data.Fits(wanted)) return absl::OkStatus();
  if (data.kind == 'S') {
    return Invalid("it takes ", wanted.name, ", but the data is text: read its numbers with ",
                   "numpy.loadtxt, and save them with numpy.save");
  }
  std::string how = HowToGive(wanted);
  if (how.empty() && data.kind == 'c' && wanted.kind() == 'f' && wanted.bytes() > 2) {
    how = absl::StrCat("convert it with astype('complex", 16 * wanted.bytes(), "')");
  }
  if (how.empty()) how = absl::StrCat("convert it with astype('", wanted.name, "')");
  return Invalid("it takes ", wanted.name, ", but the data is ", data.Name(), ": ", how);
}

absl::Status WithRemedy(const absl::Status& mismatch, const v1::Parameter& parameter) {
  constexpr size_t kShownBytes = 600;
  if (mismatch.ok()) return mismatch;
  if (!parameter.scalar().empty()) {
    return Invalid(mismatch.message(), ": give an array of ", parameter.scalar());
  }
  const std::string dtype = StructuredDtype(parameter);
  if (dtype.empty()) return Invalid(mismatch.message(), ": give raw bytes");
  return Invalid(mismatch.message(), ": give raw bytes, or a structured array of the type ",
                 Printable(dtype.substr(0, kShownBytes)), dtype.size() > kShownBytes ? "..." : "",
                 ", which kernel.dtype gives in Python");
}

// One record may hold any number of the parameter's scalars or vectors.
absl::Status MatchNumbers(const v1::Parameter& parameter, const ScalarType& scalar,
                          numpy::ElementType record) {
  MemberView wanted = MemberView::Of(parameter);
  const bool padded = wanted.lanes == 3 && wanted.stride == 4 * scalar.bytes();
  if (padded && record.bytes % wanted.stride != 0) {
    return Invalid("an OpenCL vector of 3 takes the room of 4: pad each record of the data to ",
                   wanted.stride, " bytes");
  }
  if (!padded && wanted.lanes * scalar.bytes() != record.bytes) {
    wanted.lanes = 1;
    wanted.stride = scalar.bytes();
  } else if (!padded) {
    wanted.stride = record.bytes;
  }
  wanted.elements = record.bytes / std::gcd(record.bytes, wanted.stride);
  return WithRemedy(MatchRecords(wanted, std::move(record)), parameter);
}

absl::Status MatchStruct(const v1::Parameter& parameter, numpy::ElementType type) {
  MemberView wanted = MemberView::Of(parameter);
  // A pointer to arrays of structs also takes the structs one by one.
  if (parameter.members_size() == 1 && parameter.members(0).name().empty() &&
      parameter.members(0).element_bytes() == type.bytes) {
    wanted = MemberView::Of(parameter.members(0));
  }
  if (type.fields.empty() || type.bytes == wanted.stride) {
    return WithRemedy(MatchRecords(wanted, std::move(type)), parameter);
  }
  return WithRemedy(
      Invalid("its struct has ", wanted.stride, " bytes, but the data's records have ", type.bytes),
      parameter);
}

absl::StatusOr<uint64_t> CheckStructured(const v1::Parameter& parameter, const std::string& dtype) {
  if (dtype.size() > kMaxDtypeBytes) {
    return Invalid("its type takes more than ", kMaxDtypeBytes, " bytes to spell: give raw bytes");
  }
  ENCKE_ASSIGN(const numpy::Literal fields, numpy::ParseLiteral(dtype));
  ENCKE_ASSIGN(numpy::ElementType record, numpy::TypeOf(fields));
  const uint64_t bytes = record.bytes;
  if (bytes == 0 || bytes > kMaxRecordBytes) {
    return Invalid("its records have ", bytes, " bytes each: check their fields");
  }
  if (record.big_endian) {
    return Invalid("a field of the data is big-endian: convert it with ",
                   "astype(data.dtype.newbyteorder('<'))");
  }
  if (const ScalarType* scalar = FindScalar(parameter.scalar())) {
    ENCKE_TRY(MatchNumbers(parameter, *scalar, std::move(record)));
  } else if (parameter.element_bytes() != 0) {
    ENCKE_TRY(MatchStruct(parameter, std::move(record)));
  }
  return bytes;
}

}  // namespace

absl::StatusOr<uint64_t> CheckDtype(const v1::Parameter& parameter, const std::string& dtype) {
  if (dtype.empty()) return 0;
  if (absl::StartsWith(dtype, "[")) return CheckStructured(parameter, dtype);
  const std::optional<PlainDtype> data = PlainDtype::Parse(dtype);
  if (!data) return Invalid("a kernel cannot take the dtype ", Quoted(dtype), ": give numbers");
  if (data->order == '>' && data->bytes > 1) {
    return Invalid("the data is big-endian (", dtype, "): convert it with astype('<",
                   dtype.substr(1), "')");
  }
  if (const ScalarType* wanted = FindScalar(parameter.scalar())) {
    ENCKE_TRY(CheckNumbers(*data, *wanted));
  } else if (parameter.element_bytes() != 0 && HoldsPlainNumbers(dtype)) {
    ENCKE_TRY(MatchStruct(parameter, {dtype, data->bytes}));
  }
  return data->bytes;
}

bool HoldsPlainNumbers(const std::string& dtype) {
  const std::optional<PlainDtype> plain = PlainDtype::Parse(dtype);
  return plain && !plain->is_raw() && dtype != "|u1" && dtype != "|i1";
}

}  // namespace encke::kernels
