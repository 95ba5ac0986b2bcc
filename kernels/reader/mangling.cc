#include "kernels/reader/mangling.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/unique_handle.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Mangle.h"
#include "llvm/Demangle/Demangle.h"

namespace encke::kernels {
namespace {

using Demangler = llvm::ItaniumPartialDemangler;

// Empty unless the name is a function's mangled one.
std::string PartOf(const std::string& name, char* (Demangler::*part)(char*, size_t*) const) {
  // With -rdc, nvcc puts its file's name before that of a static function.
  const size_t start = absl::StartsWith(name, "__nv_static_") ? name.find("__Z") + 1 : 0;
  Demangler demangler;
  if (name.compare(start, 2, "_Z") != 0 || demangler.partialDemangle(&name[start])) return "";
  const UniqueHandle<char, std::free> text((demangler.*part)(nullptr, nullptr));
  return text == nullptr ? "" : absl::StrReplaceAll(text.get(), {{"(anonymous namespace)::", ""}});
}

}  // namespace

std::string MangledName(const clang::NamedDecl& declaration) {
  const std::unique_ptr<clang::MangleContext> mangler(
      declaration.getASTContext().createMangleContext());
  if (!mangler->shouldMangleDeclName(&declaration)) return declaration.getNameAsString();
  const auto* function = llvm::dyn_cast<clang::FunctionDecl>(&declaration);
  std::string name;
  llvm::raw_string_ostream stream(name);
  mangler->mangleName(function != nullptr
                          ? clang::GlobalDecl(function)
                          : clang::GlobalDecl(llvm::cast<clang::VarDecl>(&declaration)),
                      stream);
  return name;
}

std::string Demangled(const std::string& entry) {
  const std::string name = PartOf(entry, &Demangler::getFunctionName);
  return name.empty() ? entry : name;
}

std::string PlainName(const std::string& entry) {
  const std::string name = Demangled(entry);
  const absl::string_view head = absl::string_view(name).substr(0, name.find('<'));
  return std::string(absl::StripAsciiWhitespace(head.substr(head.rfind(':') + 1)));
}

bool IsForLambda(const std::string& entry) {
  return absl::StrContains(PartOf(entry, &Demangler::getFunctionName), "::'lambda");
}

// Only Clang marks a static function, and int64_t is a long for nvcc but a long long for NVRTC.
bool MeanTheSame(const std::string& first, const std::string& second) {
  const auto plain = [](const std::string& name) {
    return absl::StrReplaceAll(
        PartOf(name, &Demangler::getFunctionName) + PartOf(name, &Demangler::getFunctionParameters),
        {{"long long", "long"}});
  };
  return !plain(first).empty() && plain(first) == plain(second);
}

}  // namespace encke::kernels
