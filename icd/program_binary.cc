#include "icd/program_binary.h"

#include <elf.h>

#include "absl/strings/strip.h"
#include "base/ids.h"
#include "base/status.h"
#include "icd/pool.h"

namespace encke::icd {
namespace {

constexpr absl::string_view kHeader = "encke-program 1\n";
constexpr size_t kDigestBytes = 32;

// After the header come a digest of the message, and the message.
std::optional<v1::ProgramBinary> Decode(absl::string_view binary) {
  if (!absl::ConsumePrefix(&binary, kHeader) || binary.size() < kDigestBytes) return std::nullopt;
  const absl::string_view message = binary.substr(kDigestBytes);
  v1::ProgramBinary decoded;
  if (binary.substr(0, kDigestBytes) != Digest(message) ||
      !decoded.ParseFromString(std::string(message)) || decoded.sources().empty()) {
    return std::nullopt;
  }
  return decoded;
}

// A name whose extension gives the format. Null if the binary is for no FPGA.
const char* BoardFileName(const std::string& binary) {
  if (binary.starts_with("xclbin2")) return "program.xclbin";
  return binary.starts_with(ELFMAG) ? "program.aocx" : nullptr;
}

}  // namespace

std::string EncodeBinary(uint32_t type, const std::vector<Unit>& units) {
  v1::ProgramBinary binary;
  binary.set_type(type);
  for (const Unit& unit : units) *binary.add_sources() = unit.source();
  const std::string message = binary.SerializeAsString();
  return absl::StrCat(kHeader, Digest(message), message);
}

std::optional<uint32_t> TypeOfBinary(const std::string& binary) {
  if (const std::optional<v1::ProgramBinary> own = Decode(binary)) return own->type();
  // Another runtime's cached binary may be ELF too. Refusing it makes the program use its source.
  if (BoardFileName(binary) == nullptr || !Pool::Get().device().pool_has_board()) {
    return std::nullopt;
  }
  return CL_PROGRAM_BINARY_TYPE_EXECUTABLE;
}

absl::StatusOr<std::vector<Unit>> LoadBinary(const std::string& binary) {
  client::Client& client = Pool::Get().client();
  std::vector<Unit> units;
  const std::optional<v1::ProgramBinary> own = Decode(binary);
  if (!own) {
    ENCKE_ASSIGN(Unit unit, client.Load({.binary = BoardFileName(binary),
                                         .target = v1::WHOLE_PROGRAM,
                                         .binary_content = binary}));
    return std::vector{std::move(unit)};
  }
  for (const v1::KernelSource& source : own->sources()) {
    ENCKE_ASSIGN(Unit unit, client.Prepare(source));
    units.push_back(std::move(unit));
  }
  return units;
}

}  // namespace encke::icd
