#include "executor/cuda/prebuilt.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "executor/cuda/cubin.h"
#include "executor/failure.h"

namespace encke::cuda {

absl::StatusOr<Binary> Prebuilt(const v1::Program& program, absl::string_view module) {
  module = absl::StripPrefix(module, "\xEF\xBB\xBF");
  ENCKE_ASSIGN(const CubinContents contents, ReadModule(module));
  const auto tight = [](const std::string& name) { return absl::StrReplaceAll(name, {{" ", ""}}); };
  const std::string& entry = program.entry();
  std::vector<std::string> matches;
  for (const std::string& kernel : contents.kernels) {
    if (entry.empty() || kernel == entry || tight(NameInSource(kernel)) == tight(entry)) {
      matches.push_back(kernel);
    }
  }
  if (matches.size() != 1) return executor::NoSuchKernel(entry, contents.kernels);
  return Binary{.function = matches[0], .cubin = std::string(module)};
}

}  // namespace encke::cuda
