// Gives everything in the port a unique name that OpenCL C does not reserve.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace encke::kernels::to_opencl {

// Returns the user's name for something, changed if OpenCL C reserves it or does not allow it.
std::string SafeName(absl::string_view name);

class Names {
 public:
  // Returns a name that no global or local shares, for file scope or for a hidden parameter.
  std::string Global(const std::string& wanted);

 private:
  friend class Scopes;

  std::set<std::string> global_;
  std::set<std::string> local_;
};

// The local names of one function. None shadows another, so an initialiser can safely be moved.
class Scopes {
 public:
  explicit Scopes(Names& names) : names_(names) {}

  void Open() { open_.emplace_back(); }
  void Close() { open_.pop_back(); }
  std::string Local(const std::string& wanted);
  // Returns a name that is unique in the whole function, for a variable declared at its top.
  std::string Hoisted(const std::string& wanted);

 private:
  Names& names_;
  std::vector<std::set<std::string>> open_ = {{}};
  std::set<std::string> all_;
};

}  // namespace encke::kernels::to_opencl
