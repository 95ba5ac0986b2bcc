#include "client/files/binaries.h"

#include <elf.h>

#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/schema.h"
#include "transport/checksum.h"

namespace encke::client {
namespace {

constexpr uint64_t kMaxBinaryBytes = 1 * kGiB;
constexpr uint64_t kMaxInlineBinaryBytes = 64 * kKiB;
constexpr size_t kMaxBoardBytes = 64;

template <typename T>
std::optional<T> RecordAt(absl::string_view file, uint64_t offset) {
  if (offset > file.size() || file.size() - offset < sizeof(T)) return std::nullopt;
  T record;
  std::memcpy(&record, file.data() + offset, sizeof record);
  return record;
}

absl::string_view TextAt(absl::string_view file, uint64_t offset, uint64_t max_bytes) {
  const absl::string_view rest = absl::ClippedSubstr(file, offset, max_bytes);
  return rest.substr(0, rest.find('\0'));
}

// Returns the text of the ELF section `name`, or nothing if there is no such section.
template <typename Header, typename Section>
absl::string_view SectionText(absl::string_view file, absl::string_view name) {
  const std::optional<Header> header = RecordAt<Header>(file, 0);
  if (!header) return "";
  const auto section_at = [&](uint64_t index) {
    return RecordAt<Section>(file, header->e_shoff + index * sizeof(Section));
  };
  const std::optional<Section> names = section_at(header->e_shstrndx);
  for (uint64_t index = 0; names && index < header->e_shnum; ++index) {
    const std::optional<Section> section = section_at(index);
    if (section && TextAt(file, names->sh_offset + section->sh_name, name.size() + 1) == name) {
      return TextAt(file, section->sh_offset, section->sh_size);
    }
  }
  return "";
}

absl::StatusOr<std::string> PtxTarget(absl::string_view text) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r,"), absl::SkipEmpty());
    if (words.size() > 1 && words[0] == ".target") return std::string(words[1]);
  }
  return Invalid("it has no .target line, so it is not PTX");
}

absl::StatusOr<std::string> CubinTarget(absl::string_view file) {
  const std::optional<Elf64_Ehdr> header = RecordAt<Elf64_Ehdr>(file, 0);
  if (!absl::StartsWith(file, ELFMAG) || !header || header->e_machine != EM_CUDA) {
    return Invalid("it is not a CUBIN; make one with nvcc -cubin");
  }
  // Version 8 of the format has the architecture one byte further up.
  const int shift = header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
  return absl::StrCat("sm_", header->e_flags >> shift & 0xff);
}

// A binary for the emulator has no board section.
std::string AocxBoard(absl::string_view file) {
  if (!absl::StartsWith(file, ELFMAG) || file.size() <= EI_CLASS) return "";
  constexpr absl::string_view kSection = ".acl.board";
  return std::string(file[EI_CLASS] == ELFCLASS32
                         ? SectionText<Elf32_Ehdr, Elf32_Shdr>(file, kSection)
                         : SectionText<Elf64_Ehdr, Elf64_Shdr>(file, kSection));
}

// Keeps the platform's vendor and board. The rest names the shell, which devices spell differently.
absl::StatusOr<std::string> XclbinBoard(absl::string_view file) {
  constexpr uint64_t kPlatformOffset = 352;
  if (!absl::StartsWith(file, "xclbin2")) return Invalid("it does not start as an xclbin does");
  const std::vector<absl::string_view> parts =
      absl::StrSplit(TextAt(file, kPlatformOffset, kMaxBoardBytes), absl::ByAnyChar("_:"));
  return parts.size() < 3 ? "" : absl::StrCat(parts[0], "_", parts[1], "_");
}

absl::StatusOr<std::string> DetectBoard(absl::string_view file, v1::Binary::Format format) {
  if (file.empty()) return Invalid("it is empty");
  if (format == v1::Binary::PTX) return PtxTarget(file);
  if (format == v1::Binary::CUBIN) return CubinTarget(file);
  if (format == v1::Binary::XCLBIN) return XclbinBoard(file);
  return format == v1::Binary::AOCX ? AocxBoard(file) : "";
}

}  // namespace

v1::Binary::Format BinaryFormatOf(const std::filesystem::path& path) {
  const std::string extension = absl::AsciiStrToUpper(path.extension().string());
  v1::Binary::Format format{};
  const bool known = !extension.empty() && v1::Binary::Format_Parse(extension.substr(1), &format);
  return known ? format : v1::Binary::OPENCL;
}

absl::StatusOr<BinaryFile> BinaryFile::Read(const std::filesystem::path& path,
                                            const std::string& board,
                                            const std::optional<std::string>& given) {
  BinaryFile file;
  ENCKE_ASSIGN(file.bytes, given ? *given : ReadFile(path, kMaxBinaryBytes));
  v1::Binary& binary = file.message;
  binary.set_format(BinaryFormatOf(path));
  binary.set_name(ValidUtf8(path.filename().string()));
  const absl::StatusOr<std::string> detected = DetectBoard(file.bytes, binary.format());
  ENCKE_TRY(Annotate(detected.status(), path.string()));
  binary.set_board(ValidUtf8(
      board.empty() ? absl::StripAsciiWhitespace(*detected).substr(0, kMaxBoardBytes) : board));
  v1::Array& content = *binary.mutable_content();
  if (file.bytes.size() <= kMaxInlineBinaryBytes) {
    content.set_data(std::exchange(file.bytes, {}));
    return file;
  }
  content.set_size_bytes(file.bytes.size());
  content.set_checksum(transport::ChecksumOf(file.bytes));
  // The name depends only on the content, so a user's clients send it once and share one kernel.
  content.set_buffer(schema::kBinaryPrefix + content.checksum());
  return file;
}

v1::Api BinaryFile::api() const {
  const v1::Binary::Format format = message.format();
  return format == v1::Binary::PTX || format == v1::Binary::CUBIN ? v1::API_CUDA : v1::API_OPENCL;
}

}  // namespace encke::client
