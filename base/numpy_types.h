// NumPy's notation for types, as a .npy header and an Array's dtype have it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace encke::numpy {

// A Python literal, of the kinds that a header holds. It points into the text that it came from.
struct Literal {
  enum class Kind { kString, kWord, kTuple, kList, kDictionary };
  Kind kind;
  // As written, but a string is without its quotes.
  absl::string_view text;
  // For a dictionary, keys and values in turn.
  std::vector<Literal> items;
};

// Reads the literal that `text` starts with.
absl::StatusOr<Literal> ParseLiteral(absl::string_view text);

absl::StatusOr<std::vector<uint64_t>> ShapeOf(const Literal& tuple);
absl::StatusOr<uint64_t> BytesOfElements(const std::vector<uint64_t>& shape,
                                         uint64_t element_bytes);

struct ElementType {
  struct Field;

  // The field that holds this byte of a structured type, which must have that byte.
  const Field& FieldAt(uint64_t offset) const;

  // Turns elements as they were described into elements of `dtype`.
  void MakeLittleEndian(std::span<char> elements) const;

  // Always little-endian.
  std::string dtype;
  uint64_t bytes = 0;
  // Some number in it was described as big-endian.
  bool big_endian = false;
  // Of a structured type, padding included.
  std::vector<Field> fields;
};

struct ElementType::Field {
  std::string name;
  ElementType type;
  // Of all its elements.
  uint64_t bytes = 0;
  uint64_t offset = 0;
  std::vector<uint64_t> shape;
};

// Refuses what no kernel can read: Python objects.
absl::StatusOr<ElementType> TypeOf(const Literal& description);

// The start of a text, quoted for a message.
std::string Excerpt(absl::string_view text);

}  // namespace encke::numpy
