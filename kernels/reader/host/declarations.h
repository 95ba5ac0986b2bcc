// Splits a CUDA program into declarations, and tells what would make each one device code.
#pragma once

#include <optional>
#include <vector>

#include "kernels/reader/host/outline.h"

namespace encke::kernels::host {

// A declaration at namespace scope, or a method that has no device qualifier.
struct Declaration {
  enum class Role {
    // A kernel, or a declaration that is qualified for the device only.
    kDevice,
    // Device code cannot use it: main, a function that launches, a variable that is not constant.
    kHost,
    // It becomes device code once device code mentions one of its names.
    kNamed,
    // It can be used without being named, as an operator is.
    kImplicit,
    // `names` holds the namespace that the directive refers to.
    kUsingDirective,
  };

  // Indexes of tokens.
  size_t begin;
  size_t body;
  size_t end;
  // For a method, the index of its class, which comes before it.
  std::optional<size_t> parent;
  bool in_namespace = false;
  Role role = Role::kNamed;
  NameSet names;
  bool is_function = false;
  // Its names can follow a dot or an arrow.
  bool is_member = false;
  // The program's classes that it belongs to or operates on. It is kept only if all of them are.
  NameSet required_classes;
  bool has_device_qualifier = false;
  // An error before this token may show that the declaration is host code. Later errors are real,
  // since dropping the declaration could silently select another overload or the primary template.
  size_t suspect_until = 0;
};

struct Declarations {
  std::vector<Declaration> all;
  NameSet kernels;
  NameSet namespaces;
  // The program has main, a launch on the host, or a function that is qualified for the host only.
  bool has_host_code = false;
  // The instances of kernel templates that the host launches, such as scale<float, 4>.
  NameSet launched;
};

// If `kernel` is the plain name of one, other device code counts only where that kernel may use it.
// The functions in `launchers` count as device code, since they hold its lambdas.
Declarations Split(const TokenList& code, const std::string& kernel, const NameSet& launchers);

}  // namespace encke::kernels::host
