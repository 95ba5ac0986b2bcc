// An array on the client's side: bytes in memory or in a file, with their type and shape.
#pragma once

#include <complex>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "encke/v1/buffer.pb.h"
#include "transport/extent.h"

namespace encke::client {

using Shape = std::vector<uint64_t>;

struct Layout {
  // As in a .npy header: <f4, or a list for a structured type. Empty for raw bytes.
  std::string dtype;
  Shape shape;
  bool fortran_order = false;
};

// What a kernel should see of an array that is stored in Fortran order.
enum class Order {
  // Row-major order. The array is transposed when it is opened.
  kC,
  // The bytes as they are stored.
  kFortran,
};

// A vector, span or array of plain values.
template <typename Range>
concept Elements = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
    std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>;

// NumPy's name for T. Empty for char and for structs other than std::complex, which count as raw
// bytes.
template <typename T>
std::string DtypeOf() {
  if (std::is_same_v<T, std::complex<float>>) return "<c8";
  if (std::is_same_v<T, std::complex<double>>) return "<c16";
  if (!std::is_arithmetic_v<T> || std::is_same_v<T, char>) return "";
  if (std::is_same_v<T, bool>) return "|b1";
  const char kind = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
  return std::string{sizeof(T) == 1 ? '|' : '<', kind} + std::to_string(sizeof(T));
}

// Immutable, and cheap to copy.
class Array {
 public:
  // Borrows the elements, which must not change or move until the jobs that use them have ended.
  // Without a shape, the array has one dimension.
  template <Elements Range>
  static Array View(const Range& elements, Shape shape = {}) {
    return FromElements(elements, std::move(shape), nullptr);
  }
  template <Elements Range>
  static Array View(const Range&& elements,
                    Shape shape = {}) requires(!std::ranges::borrowed_range<Range>) = delete;

  // Owns the elements.
  template <typename T>
  static Array Of(std::vector<T> elements, Shape shape = {}) {
    const auto owner = std::make_shared<const std::vector<T>>(std::move(elements));
    return FromElements(*owner, std::move(shape), owner);
  }

  // A file is read as .npy if its name ends in .npy, in any letter case, or if it starts like one.
  // A .txt, .csv or .tsv file is text, which fits only a buffer of characters. Any other is raw
  // bytes. A file stays open, and is read when a job needs it; a pipe, of up to 1 GiB, is read at
  // once. A Fortran-order array needs `order`, unless both orders give the same bytes.
  static absl::StatusOr<Array> Open(const std::filesystem::path& path,
                                    std::optional<Order> order = std::nullopt);

  // `owner`, if any, keeps `source` valid.
  Array(Layout layout, transport::Source source, std::shared_ptr<const void> owner = nullptr)
      : layout_(std::move(layout)), source_(source), owner_(std::move(owner)) {}

  const Layout& layout() const { return layout_; }
  const transport::Source& source() const { return source_; }
  uint64_t size_bytes() const;
  // The array's type, shape and size as a message, without its data.
  v1::Array Describe() const;

  // Copies all the bytes, wherever they are.
  absl::StatusOr<std::string> Read() const;

  // The elements of an array in memory, valid while it or a copy of it lives. If both T and the
  // array have a dtype, all the array's numbers must be T's, where a complex number is two real
  // ones. Structs and bfloat16 can also be seen as uint8_t, and bfloat16 as uint16_t.
  template <typename T>
  absl::StatusOr<std::span<const T>> As() const {
    const absl::StatusOr<std::span<const char>> bytes = BytesAs(DtypeOf<T>(), sizeof(T));
    if (!bytes.ok()) return bytes.status();
    return std::span(reinterpret_cast<const T*>(bytes->data()), bytes->size() / sizeof(T));
  }

 private:
  template <typename Range>
  static Array FromElements(const Range& elements, Shape shape, std::shared_ptr<const void> owner) {
    using T = std::ranges::range_value_t<Range>;
    const size_t count = std::ranges::size(elements);
    if (shape.empty() && !DtypeOf<T>().empty()) shape = {count};
    const auto* first = reinterpret_cast<const char*>(std::ranges::data(elements));
    return {
        {DtypeOf<T>(), std::move(shape)}, std::span(first, count * sizeof(T)), std::move(owner)};
  }

  absl::StatusOr<std::span<const char>> BytesAs(const std::string& dtype,
                                                size_t element_bytes) const;

  Layout layout_;
  transport::Source source_;
  std::shared_ptr<const void> owner_;
};

}  // namespace encke::client
