#include "kernels/images.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "kernels/arrays.h"
#include "kernels/scalars.h"

namespace encke::kernels {
namespace {

absl::Status SetChannelType(const v1::Parameter& parameter, const std::string& dtype,
                            v1::Image& image) {
  const ScalarType* type = dtype.size() == 3 ? FindScalar(dtype[1], dtype[2] - '0') : nullptr;
  const ScalarType* accessed_as = FindScalar(parameter.scalar());
  const char kind =
      accessed_as != nullptr ? accessed_as->kind() : (type != nullptr ? type->kind() : 'f');
  if (type != nullptr && type->kind() != 'b') {
    image.set_scalar(type->name);
    image.set_normalized(kind == 'f' && type->kind() != 'f');
    if (image.normalized() ? type->bytes() <= 2 : (type->kind() == kind && type->bytes() <= 4)) {
      return absl::OkStatus();
    }
  }
  const char* accepted = "float32, float16, or integers of 8 or 16 bits as fractions";
  if (kind == 'i') accepted = "int32, int16 or int8";
  if (kind == 'u') accepted = "uint32, uint16 or uint8";
  return Invalid("it takes ", accepted, ", but the data is ",
                 type != nullptr ? type->name : Quoted(dtype), ": convert it with astype");
}

absl::Status SetExtent(const v1::Parameter& parameter, const v1::Array& array, v1::Image& image) {
  // The contiguous axis comes first.
  std::vector<uint64_t> axes(array.shape().begin(), array.shape().end());
  if (!array.fortran_order()) std::ranges::reverse(axes);
  const size_t rank = parameter.dimensions() + parameter.layered();
  if (axes.size() == rank) axes.insert(axes.begin(), 1);
  const std::string shape = absl::StrJoin(array.shape(), ",");
  if (axes.size() != rank + 1 || axes[0] > 4 || array.size_bytes() == 0) {
    return Invalid("it takes the shape (", parameter.layered() ? "layers, " : "",
                   parameter.dimensions() > 2 ? "depth, " : "",
                   parameter.dimensions() > 1 ? "height, " : "",
                   "width[, channels]), but the data has (", shape, ")");
  }
  if (axes[0] == 3) {
    return Invalid("an image has 1, 2 or 4 channels, but the shape (", shape, ") has 3: add one");
  }
  image.set_channels(axes[0]);
  image.set_layered(parameter.layered());
  image.mutable_extent()->Assign(axes.begin() + 1, axes.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Image> CompleteImage(const v1::Parameter& parameter, v1::Array& array) {
  if (array.has_zeros() && array.dtype().empty()) {
    const ScalarType* accessed_as = FindScalar(parameter.scalar());
    array.set_dtype(accessed_as != nullptr ? accessed_as->dtype : "<f4");
  }
  if (array.dtype().empty()) return Invalid("an image needs a type and a shape: give a .npy file");
  ENCKE_TRY(CompleteBuffer(v1::Parameter(), array));
  v1::Image image;
  ENCKE_TRY(SetChannelType(parameter, array.dtype(), image));
  ENCKE_TRY(SetExtent(parameter, array, image));
  return image;
}

absl::StatusOr<v1::Sampler> ParseSampler(absl::string_view text) {
  std::optional<bool> linear;
  std::optional<bool> normalized;
  std::optional<v1::Sampler::Addressing> addressing;
  const std::string upper = absl::AsciiStrToUpper(text);
  for (absl::string_view word : absl::StrSplit(upper, absl::ByAnyChar(",| "), absl::SkipEmpty())) {
    for (const char* prefix : {"CLK_", "FILTER_", "ADDRESS_"}) absl::ConsumePrefix(&word, prefix);
    const auto set = [](auto& setting, auto value) {
      return std::exchange(setting, value).value_or(value) == value;
    };
    bool agrees = false;
    if (word == "LINEAR" || word == "NEAREST") {
      agrees = set(linear, word == "LINEAR");
    } else if (word == "NORMALIZED" || word == "NORMALIZED_COORDS_TRUE") {
      agrees = set(normalized, true);
    } else if (word == "UNNORMALIZED" || word == "NORMALIZED_COORDS_FALSE") {
      agrees = set(normalized, false);
    } else if (v1::Sampler::Addressing mode{};
               v1::Sampler::Addressing_Parse(std::string(word), &mode)) {
      agrees = set(addressing, mode);
    }
    if (agrees) continue;
    return Invalid(Quoted(text), " is not a sampler: give at most one each of nearest or linear; ",
                   "clamp_to_edge, clamp, repeat, mirrored_repeat or none; and normalized");
  }
  v1::Sampler sampler;
  sampler.set_linear(linear.value_or(false));
  sampler.set_normalized(normalized.value_or(false));
  sampler.set_addressing(addressing.value_or(v1::Sampler::CLAMP_TO_EDGE));
  if (!sampler.normalized() && (sampler.addressing() == v1::Sampler::REPEAT ||
                                sampler.addressing() == v1::Sampler::MIRRORED_REPEAT)) {
    return Invalid("a sampler repeats only with coordinates from 0 to 1: add normalized");
  }
  return sampler;
}

}  // namespace encke::kernels
