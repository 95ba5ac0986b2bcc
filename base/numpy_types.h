// Parses NumPy's notation for types, which .npy headers and an Array's dtype use.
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
  // The literal as written, except that a string lacks its quotes.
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

  // The field of a structured type that holds the byte at `offset`, which must be within the type.
  const Field& FieldAt(uint64_t offset) const;

  // Converts elements in place, from the byte order that was described to that of `dtype`.
  void MakeLittleEndian(std::span<char> elements) const;

  // Always little-endian.
  std::string dtype;
  uint64_t bytes = 0;
  // Whether the description made any number in the type big-endian.
  bool big_endian = false;
  // The fields of a structured type, padding included.
  std::vector<Field> fields;
};

struct ElementType::Field {
  std::string name;
  ElementType type;
  // The size of the whole field, with all its elements.
  uint64_t bytes = 0;
  uint64_t offset = 0;
  std::vector<uint64_t> shape;
};

// Refuses Python objects, which no kernel can read.
absl::StatusOr<ElementType> TypeOf(const Literal& description);

// The start of a text, quoted for a message.
std::string Excerpt(absl::string_view text);

}  // namespace encke::numpy
