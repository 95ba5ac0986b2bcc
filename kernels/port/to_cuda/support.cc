#include "kernels/port/to_cuda/support.h"

#include <map>
#include <set>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "kernels/port/to_cuda/numeric_type.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::to_cuda {
namespace {

// The text of support/*.cuh, in which a line "//: NAME" begins each definition.
constexpr absl::string_view kSupportFiles[] = {
#include "cuda_support.inc"
};

constexpr char kVectorTemplate[] = R"(template <class T, int N>
struct alignas(sizeof(T) * (N == 3 ? 4 : N)) cl_vector {
  T s[N == 3 ? 4 : N];
};
)";

using Definitions = std::map<std::string, std::string>;

const Definitions& SupportDefinitions() {
  static const Definitions pieces = [] {
    Definitions found;
    for (const absl::string_view file : kSupportFiles) {
      const std::vector<absl::string_view> parts = absl::StrSplit(file, "\n//: ");
      for (size_t at = 1; at < parts.size(); ++at) {
        found.insert(absl::StrSplit(parts[at], absl::MaxSplits('\n', 1)));
      }
    }
    return found;
  }();
  return pieces;
}

const Definitions& TypeNames() {
  static const Definitions names = [] {
    Definitions found = {{"cl_vector", kVectorTemplate},
                         {"half", "struct half {\n  ushort bits;\n};\n"}};
    for (const NumericType::Kind kind :
         {NumericType::kSigned, NumericType::kUnsigned, NumericType::kReal}) {
      for (int bits = kind == NumericType::kReal ? 32 : 8; bits <= 64; bits *= 2) {
        const std::string lane = NumericType{kind, bits}.Name();
        if (kind == NumericType::kUnsigned) {
          found[lane] = absl::StrCat("using ", lane, " = unsigned ", lane.substr(1), ";\n");
        }
        for (const int lanes : {2, 3, 4, 8, 16}) {
          const std::string name = NumericType{kind, bits, lanes}.Name();
          found[name] = absl::StrCat("using ", name, " = cl_vector<", lane, ", ", lanes, ">;\n");
        }
      }
    }
    return found;
  }();
  return names;
}

// Appends the definition of each identifier in `code` that follows `prefix`, dependencies first.
void AppendNeeded(absl::string_view code, absl::string_view prefix, const Definitions& definitions,
                  std::set<std::string>& seen, std::string& out) {
  for (size_t begin = 0, end = 0; begin < code.size(); begin = ++end) {
    while (end < code.size() && IsWordCharacter(code[end])) ++end;
    if (end == begin || !absl::EndsWith(code.substr(0, begin), prefix)) continue;
    const auto found = definitions.find(std::string(code.substr(begin, end - begin)));
    if (found == definitions.end() || !seen.insert(found->first).second) continue;
    AppendNeeded(found->second, prefix, definitions, seen, out);
    out += found->second;
  }
}

std::string Needed(absl::string_view code, absl::string_view prefix,
                   const Definitions& definitions) {
  std::set<std::string> seen;
  std::string out;
  AppendNeeded(code, prefix, definitions, seen, out);
  return out;
}

}  // namespace

bool HasSupport(const std::string& name) { return SupportDefinitions().contains(name); }

std::string SupportFor(absl::string_view code) {
  return Needed(code, "cl::", SupportDefinitions());
}

bool IsTypeName(const std::string& name) { return TypeNames().contains(name); }

std::string TypeNamesFor(absl::string_view code) { return Needed(code, "", TypeNames()); }

}  // namespace encke::kernels::to_cuda
