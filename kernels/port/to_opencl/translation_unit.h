// One printing of the port: the kernel, and everything at file scope that it reaches.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "kernels/port/original.h"
#include "kernels/port/to_opencl/code.h"
#include "kernels/port/to_opencl/convergence.h"
#include "kernels/port/to_opencl/type_printer.h"

namespace encke::kernels::to_opencl {

// What outlasts a printing.
struct Knowledge {
  const Original& original;
  Inference& inference;
  Effects& effects;
  const Convergence& convergence;
};

// A function is printed once for each way in which it is called.
struct Request {
  const clang::FunctionDecl* function;
  // Of its object, if it has one, and then of each parameter.
  std::vector<Slots> operands;
  // It returns a reference, but the caller only reads it, so it may refer into any space.
  bool by_value = false;
  // Threads that have left the kernel call it too, to keep the others company at its barriers.
  bool guarded = false;
};

// OpenCL gives local memory and buffers to the kernel alone, so it passes them on. These are
// indexes of such variables.
using Passed = std::set<size_t>;

struct Instance {
  std::string name;
  Slots result;
  Passed passed;
};

class Unit {
 public:
  explicit Unit(const Knowledge& known);

  v1::Port Print();

  const Instance& Instantiate(const Request& request);
  // A function of ours. The parameters and body are complete, with their brackets.
  std::string Helper(const std::string& stem, const std::string& result,
                     const std::string& parameters, const std::string& body);

  // The place of a variable that outlives calls.
  Code Static(const clang::VarDecl& variable, Passed& passed);
  // A global int, for the line of a failed assert.
  Code Fault(Passed& passed);
  // A local int, for counting the threads of a block.
  Code Tally(Passed& passed);
  const std::string& PassedName(size_t index) const { return hidden_[index].name; }
  const std::string& PassedParameter(size_t index) const { return hidden_[index].parameter; }

  // What the kernel has beyond the original's, once its body has been printed.
  std::vector<std::string> ExtraParameters();
  const std::vector<std::string>& prologue() const { return prologue_; }

  Site& site() { return site_; }
  Names& names() { return names_; }
  Types& types() { return types_; }
  const Knowledge& knowledge() const { return knowledge_; }

 private:
  struct Hidden {
    std::string name;
    std::string parameter;
    // Through the parameter.
    Code place;
  };

  size_t Hide(const clang::VarDecl& variable, const std::string& name, Slot home);
  size_t Shared(const clang::VarDecl& variable);
  size_t DynamicShared(const clang::VarDecl& variable);
  size_t Symbol(const clang::VarDecl& variable);
  std::string Table(const clang::VarDecl& variable, const std::string& wanted);
  size_t Counter(std::optional<size_t>& index, const std::string& wanted, Slot home);

  const Knowledge& knowledge_;
  Site site_;
  Names names_;
  Types types_;
  std::map<std::string, Instance> instances_;
  std::map<std::string, std::string> helpers_;
  std::vector<Hidden> hidden_;
  std::map<const clang::VarDecl*, size_t> variables_;
  std::map<const clang::VarDecl*, std::string> tables_;
  // By their names in the signature.
  std::map<std::string, size_t> symbols_;
  std::optional<size_t> fault_;
  std::optional<size_t> tally_;
  std::string dynamic_shared_;
  std::set<const void*> dynamic_types_;
  uint64_t static_local_bytes_ = 0;
  std::vector<v1::Extra> extras_;
  std::vector<std::string> prologue_;
  std::string tables_text_;
  std::string helpers_text_;
  std::string functions_text_;
};

}  // namespace encke::kernels::to_opencl
