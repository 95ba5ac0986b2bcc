// Splits a CUDA program into declarations, and tells what would make each one device code.
#pragma once

#include <optional>
#include <vector>

#include "kernels/reader/host/outline.h"

namespace encke::kernels::host {

// At namespace scope, or a method that is not marked for the device.
struct Declaration {
  enum class Role {
    // A kernel, or marked for the device alone.
    kDevice,
    // Device code cannot use it: main, a function that launches, a variable that is not constant.
    kHost,
    // Device code once device code mentions one of its names.
    kNamed,
    // Used without being named, as an operator is.
    kImplied,
    // Its name is that of the namespace.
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
  Words names;
  bool is_function = false;
  // Its names can follow a dot or an arrow.
  bool is_member = false;
  // The program's classes that it serves. It is device code only if all of them are.
  Words subjects;
  // Some part of it is marked for the device.
  bool marked = false;
  // An error before this token may show that it is host code. Later ones are errors in device code,
  // where leaving it out could silently select another overload or the primary template.
  size_t doubted_until = 0;
};

struct Declarations {
  std::vector<Declaration> all;
  Words kernels;
  Words namespaces;
  // It has main, a launch on the host, or a function marked for the host alone.
  bool has_host_code = false;
  // The instances of kernel templates that the host launches, such as scale<float, 4>.
  Words launched;
};

Declarations Split(const Code& code);

}  // namespace encke::kernels::host
