#include "executor/cuda/cubin.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "executor/failure.h"

namespace encke::cuda {
namespace {

// In st_other, marks a __global__ function.
constexpr unsigned char kEntryFlag = 0x10;

absl::Status NotACubin() {
  return executor::Failed(
      v1::Failure::BUILD,
      "it is not a whole CUBIN; if it was compiled here, leave out options that "
      "choose the compiler's output");
}

template <typename T>
absl::StatusOr<std::vector<T>> ReadTable(absl::string_view file, uint64_t offset, uint64_t count) {
  if (count == 0 || offset > file.size() || count > (file.size() - offset) / sizeof(T)) {
    return NotACubin();
  }
  std::vector<T> table(count);
  std::memcpy(table.data(), file.data() + offset, count * sizeof(T));
  return table;
}

absl::string_view ReadString(absl::string_view file, const Elf64_Shdr& strings, uint32_t offset) {
  const absl::string_view rest = absl::ClippedSubstr(file, strings.sh_offset + offset);
  return rest.substr(0, rest.find('\0'));
}

// Whether a mangled name is in a namespace of libcu++, Thrust, CUB or cooperative groups.
bool IsOfHeaderLibrary(absl::string_view name) {
  if (!absl::ConsumePrefix(&name, "_ZN")) return false;
  // The compiler wraps a name that is private to its file in a namespace, as in 32_INTERNAL_...
  const size_t digits = name.find_first_not_of("0123456789");
  size_t length = 0;
  if (absl::SimpleAtoi(name.substr(0, digits), &length) &&
      absl::StartsWith(absl::ClippedSubstr(name, digits), "_INTERNAL_")) {
    name = absl::ClippedSubstr(name, digits + length);
  }
  constexpr std::array kNamespaces = {"4cuda3std", "4cuda3ptx", "4cuda3__4",
                                      "6thrust",   "3cub",      "18cooperative_groups"};
  return std::ranges::any_of(kNamespaces,
                             [&](const char* start) { return absl::StartsWith(name, start); });
}

// String literals and the libraries' constants lie among the variables, but are never written.
bool IsCompilersOwn(absl::string_view name) {
  return absl::StartsWith(name, "$str") || absl::StartsWith(name, "__unnamed_") ||
         absl::StartsWith(name, "__cudart_") || IsOfHeaderLibrary(name);
}

CubinContents ReadPtx(absl::string_view text) {
  CubinContents contents;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> words = absl::StrSplit(
        line.substr(0, line.find("//")), absl::ByAnyChar(" \t\r([;="), absl::SkipEmpty());
    const auto entry = std::ranges::find(words, ".entry");
    if (words.end() - entry > 1) contents.kernels.emplace_back(entry[1]);
    contents.has_variables |= std::ranges::count(words, ".global") > 0 &&
                              std::ranges::count(words, ".param") == 0 &&
                              std::ranges::none_of(words, IsCompilersOwn);
  }
  std::ranges::sort(contents.kernels);
  return contents;
}

}  // namespace

absl::StatusOr<CubinContents> ReadModule(absl::string_view module) {
  return absl::StartsWith(module, ELFMAG) ? ReadCubin(module) : ReadPtx(module);
}

absl::StatusOr<CubinContents> ReadCubin(absl::string_view cubin) {
  if (!absl::StartsWith(cubin, ELFMAG)) return NotACubin();
  ENCKE_ASSIGN(const auto headers, ReadTable<Elf64_Ehdr>(cubin, 0, 1));
  const Elf64_Ehdr& header = headers[0];
  ENCKE_ASSIGN(const auto sections, ReadTable<Elf64_Shdr>(cubin, header.e_shoff, header.e_shnum));
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size() ||
      header.e_shstrndx >= sections.size()) {
    return NotACubin();
  }
  ENCKE_ASSIGN(const auto symbols,
               ReadTable<Elf64_Sym>(cubin, table->sh_offset, table->sh_size / sizeof(Elf64_Sym)));
  CubinContents contents;
  for (const Elf64_Sym& symbol : symbols) {
    if (symbol.st_size == 0 || symbol.st_shndx >= sections.size()) continue;
    const absl::string_view name = ReadString(cubin, sections[table->sh_link], symbol.st_name);
    const absl::string_view section =
        ReadString(cubin, sections[header.e_shstrndx], sections[symbol.st_shndx].sh_name);
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & kEntryFlag) != 0) {
      contents.kernels.emplace_back(name);
    } else if (absl::StartsWith(section, ".nv.global") && !IsCompilersOwn(name)) {
      contents.has_variables = true;
    }
  }
  std::ranges::sort(contents.kernels);
  return contents;
}

}  // namespace encke::cuda
