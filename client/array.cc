#include "client/array.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "base/bytes.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/internal/memory.h"
#include "client/npy.h"

namespace encke::client {
namespace {

constexpr uint64_t kMaxPipeBytes = 1 * kGiB;

absl::Status CopyPart(const transport::Source& source, uint64_t offset, std::span<char> part) {
  if (const auto* file = std::get_if<transport::FileRange>(&source)) {
    return ReadAt(file->fd, file->offset + offset, part);
  }
  CopyBytesTo(std::get<std::span<const char>>(source).subspan(offset, part.size()), part.data());
  return absl::OkStatus();
}

// Reads the elements in their stored order, a block at a time, and puts each in its C position.
absl::StatusOr<Array> ToCOrder(const Array& stored, uint64_t element_bytes) {
  const Shape& shape = stored.layout().shape;
  Shape strides(shape.size(), element_bytes);
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  const uint64_t size_bytes = stored.size_bytes();
  ENCKE_ASSIGN(const std::shared_ptr<char> memory, AllocateBytes(size_bytes));
  std::vector<char> block(std::max<uint64_t>(kMiB / element_bytes, 1) * element_bytes);
  Shape index(shape.size());
  uint64_t position = 0;
  for (uint64_t done = 0; done < size_bytes; done += block.size()) {
    block.resize(std::min<uint64_t>(block.size(), size_bytes - done));
    ENCKE_TRY(CopyPart(stored.source(), done, block));
    for (size_t at = 0; at < block.size(); at += element_bytes) {
      std::memcpy(memory.get() + position, &block[at], element_bytes);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        position += strides[axis];
        if (++index[axis] < shape[axis]) break;
        position -= strides[axis] * std::exchange(index[axis], 0);
      }
    }
  }
  return Array({stored.layout().dtype, shape}, std::span<const char>(memory.get(), size_bytes),
               memory);
}

absl::StatusOr<Array> ToLittleEndian(const Array& stored, const numpy::ElementType& type) {
  ENCKE_ASSIGN(const std::shared_ptr<char> memory, AllocateBytes(stored.size_bytes()));
  const std::span<char> bytes(memory.get(), stored.size_bytes());
  ENCKE_TRY(CopyPart(stored.source(), 0, bytes));
  type.MakeLittleEndian(bytes);
  return Array(stored.layout(), std::span<const char>(bytes), memory);
}

absl::StatusOr<Array> ParseArrayFile(const transport::Source& source,
                                     std::shared_ptr<const void> owner,
                                     const std::filesystem::path& path,
                                     std::optional<Order> order) {
  Array raw({}, source, owner);
  std::string start(std::min(raw.size_bytes(), kMaxNpyHeaderBytes), '\0');
  ENCKE_TRY(CopyPart(source, 0, start));
  if (!IsNpyName(path) && !absl::StartsWith(start, kNpyMagic)) {
    const bool text = IsTableName(path) || absl::EndsWithIgnoreCase(path.native(), ".txt");
    return text ? Array({"|S1", {raw.size_bytes()}}, source, owner) : raw;
  }

  ENCKE_ASSIGN(NpyHeader header, ParseNpyHeader(start, raw.size_bytes()));
  Layout& layout = header.layout;
  const auto long_axes = std::ranges::count_if(layout.shape, [](uint64_t n) { return n > 1; });
  const uint64_t data_bytes = raw.size_bytes() - header.data_offset;
  if (long_axes < 2 || data_bytes == 0) layout.fortran_order = false;
  Array array(layout, transport::PartOf(source, header.data_offset, data_bytes), std::move(owner));
  if (header.type.big_endian) {
    ENCKE_ASSIGN(array, ToLittleEndian(array, header.type));
  }
  if (!layout.fortran_order || order == Order::kFortran) return array;
  if (order == Order::kC) return ToCOrder(array, header.type.bytes);
  return Invalid("it is stored in Fortran order; give --order C if the kernel expects one row ",
                 "after another, or --order F if it expects the bytes as they are stored");
}

std::string RealDtype(const std::string& dtype) {
  return dtype == "<c8" ? "<f4" : dtype == "<c16" ? "<f8" : dtype;
}

bool ConsistsOf(const numpy::ElementType& type, const std::string& dtype) {
  if (type.fields.empty()) {
    return RealDtype(type.dtype) == RealDtype(dtype) ||
           (type.dtype[1] == 'V' && (dtype == "|u1" || (type.bytes == 2 && dtype == "<u2")));
  }
  return dtype == "|u1" || std::ranges::all_of(type.fields, [&](const auto& field) {
           return field.name.empty() || ConsistsOf(field.type, dtype);
         });
}

bool CanViewAs(const std::string& stored, const std::string& dtype) {
  if (dtype.empty() || stored.empty() || dtype == stored) return true;
  absl::StatusOr<numpy::Literal> description =
      numpy::Literal{numpy::Literal::Kind::kString, stored};
  if (stored.front() == '[') description = numpy::ParseLiteral(stored);
  if (!description.ok()) return false;
  const absl::StatusOr<numpy::ElementType> type = numpy::TypeOf(*description);
  return type.ok() && !type->big_endian && ConsistsOf(*type, dtype);
}

}  // namespace

absl::StatusOr<Array> Array::Open(const std::filesystem::path& path, std::optional<Order> order) {
  if (absl::EndsWithIgnoreCase(path.native(), ".npz")) {
    return Invalid(path.string(), " is an archive of arrays; save each one with numpy.save");
  }
  struct stat found {};
  if (stat(path.c_str(), &found) != 0) return SystemError("cannot open ", path.string());
  transport::Source source;
  std::shared_ptr<const void> owner;
  if (S_ISFIFO(found.st_mode)) {
    ENCKE_ASSIGN(std::string bytes, ReadFile(path, kMaxPipeBytes));
    const auto content = std::make_shared<const std::string>(std::move(bytes));
    source = std::span<const char>(*content);
    owner = content;
  } else if (S_ISREG(found.st_mode)) {
    const auto file = std::make_shared<const Fd>(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!*file || fstat(file->get(), &found) != 0) {
      return SystemError("cannot open ", path.string());
    }
    source = transport::FileRange{file->get(), 0, static_cast<uint64_t>(found.st_size)};
    owner = file;
  } else {
    return Invalid(path.string(), " is a ", S_ISDIR(found.st_mode) ? "folder" : "device or socket",
                   "; an array comes from a file or a pipe");
  }
  absl::StatusOr<Array> array = ParseArrayFile(source, std::move(owner), path, order);
  if (!array.ok()) return Annotate(array.status(), path.string());
  return array;
}

uint64_t Array::size_bytes() const { return transport::SizeOf(source_); }

v1::Array Array::Describe() const {
  v1::Array described;
  described.set_dtype(ValidUtf8(layout_.dtype));
  described.mutable_shape()->Assign(layout_.shape.begin(), layout_.shape.end());
  described.set_fortran_order(layout_.fortran_order);
  described.set_size_bytes(size_bytes());
  return described;
}

absl::StatusOr<std::string> Array::Read() const {
  std::string bytes(size_bytes(), '\0');
  ENCKE_TRY(CopyPart(source_, 0, bytes));
  return bytes;
}

absl::StatusOr<std::span<const char>> Array::BytesAs(const std::string& dtype,
                                                     size_t element_bytes) const {
  const auto* bytes = std::get_if<std::span<const char>>(&source_);
  if (bytes == nullptr) return Invalid("the array is in a file; copy it with Read");
  if (!CanViewAs(layout_.dtype, dtype)) {
    return Invalid("the array's type is ", layout_.dtype, ", not ", dtype);
  }
  if (bytes->size() % element_bytes != 0) {
    return Invalid("the array's ", bytes->size(), " bytes are not a whole number of elements of ",
                   element_bytes, " bytes");
  }
  return *bytes;
}

}  // namespace encke::client
