// Gives everything in the port a name that is its own, and that OpenCL C leaves free.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace encke::kernels::to_opencl {

// The user's name, changed if it is a word of OpenCL C.
std::string Escaped(absl::string_view name);

class Names {
 public:
  // At file scope, or passed from function to function. It hides nothing, and nothing hides it.
  std::string Global(const std::string& wanted);

 private:
  friend class Scopes;

  std::set<std::string> global_;
  std::set<std::string> local_;
};

// The names of one function. None hides another, so that moving an initialiser changes nothing.
class Scopes {
 public:
  explicit Scopes(Names& names) : names_(names) {}

  void Open() { open_.emplace_back(); }
  void Close() { open_.pop_back(); }
  std::string Local(const std::string& wanted);
  // For a variable at the top of the function, though it is asked for further down.
  std::string Hoisted(const std::string& wanted);

 private:
  Names& names_;
  std::vector<std::set<std::string>> open_ = {{}};
  std::set<std::string> all_;
};

}  // namespace encke::kernels::to_opencl
