#include "tests/executor/cubin.h"

#include <elf.h>

#include <algorithm>

namespace encke::cuda {
namespace {

// A kernel's .nv.info section is records of a format, an attribute and a value or a length.
std::vector<size_t> ParameterSizes(const char* info, size_t size) {
  constexpr char kSizedFormat = 4;
  constexpr char kParameterAttribute = 0x17;
  std::vector<size_t> sizes;
  for (size_t at = 0; at < size;
       at += 4 + (info[at] == kSizedFormat ? ReadAs<uint16_t>(info, at + 2) : 0)) {
    if (info[at + 1] != kParameterAttribute) continue;
    const size_t position = ReadAs<uint16_t>(info, at + 8);
    sizes.resize(std::max(sizes.size(), position + 1));
    sizes[position] = ReadAs<uint32_t>(info, at + 12) >> 18;
  }
  return sizes;
}

}  // namespace

Cubin Cubin::Read(const char* image) {
  Cubin cubin;
  const auto header = ReadAs<Elf64_Ehdr>(image);
  const auto section = [&](size_t index) {
    return ReadAs<Elf64_Shdr>(image, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto name_of = [&](const Elf64_Shdr& entry) {
    return std::string(image + section(header.e_shstrndx).sh_offset + entry.sh_name);
  };
  std::map<std::string, Elf64_Shdr> sections;
  for (size_t at = 0; at < header.e_shnum; ++at) sections[name_of(section(at))] = section(at);
  const Elf64_Shdr table = sections[".symtab"];
  for (size_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
    const auto symbol = ReadAs<Elf64_Sym>(image, table.sh_offset + at);
    const std::string name = image + section(table.sh_link).sh_offset + symbol.st_name;
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && sections.contains(".nv.constant0." + name)) {
      const Elf64_Shdr info = sections[".nv.info." + name];
      // From sm_90 on, the section begins with 1 KiB that belongs to the system.
      const int shared =
          std::max(0, static_cast<int>(sections[".nv.shared." + name].sh_size) - 1024);
      cubin.kernels[name] = {ParameterSizes(image + info.sh_offset, info.sh_size), shared};
    } else if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF) {
      const Elf64_Shdr home = section(symbol.st_shndx);
      std::vector<char>& value = cubin.variables[name];
      value.resize(symbol.st_size);
      if (home.sh_type != SHT_NOBITS) {
        std::copy_n(image + home.sh_offset + symbol.st_value, value.size(), value.data());
      }
    }
  }
  return cubin;
}

}  // namespace encke::cuda
