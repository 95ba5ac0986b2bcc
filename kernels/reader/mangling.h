// C++'s mangled names, as nvcc, NVRTC and Clang write them.
#pragma once

#include <string>

#include "clang/AST/Decl.h"

namespace encke::kernels {

// The name that Clang gives a function or a variable in an object file.
std::string MangledName(const clang::NamedDecl& declaration);

// Turns a mangled name into one such as ns::scale<float, 4>. Returns any other name unchanged.
std::string Demangled(const std::string& entry);

// The name without its namespaces and template arguments, mangled or not.
std::string PlainName(const std::string& entry);

// Whether the kernel is an instance for a lambda, which no name can refer to.
bool IsForLambda(const std::string& entry);

// Whether two mangled names mean the same function, even if different compilers wrote them.
bool MeanTheSame(const std::string& first, const std::string& second);

}  // namespace encke::kernels
