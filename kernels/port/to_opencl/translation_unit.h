// One pass of printing the port: the kernel, and everything at file scope that it reaches.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "kernels/port/common/bound_extras.h"
#include "kernels/port/common/original.h"
#include "kernels/port/to_opencl/code.h"
#include "kernels/port/to_opencl/convergence.h"
#include "kernels/port/to_opencl/thread_loops.h"
#include "kernels/port/to_opencl/type_printer.h"

namespace encke::kernels::to_opencl {

// The state that is kept from one pass to the next.
struct Analysis {
  const Original& original;
  const std::vector<BoundExtra>& bound;
  // From FindLaneExchanges.
  const std::set<const Expr*>& exchanges;
  Inference& inference;
  Effects& effects;
  const Convergence& convergence;
  // Print the form that thread_loops.h describes.
  bool loops_threads;
};

// A function is printed once for each combination of address spaces and flags that calls use.
struct Specialization {
  const clang::FunctionDecl* function;
  // The slots of the object, for a method, and then those of each parameter.
  std::vector<Slots> operands;
  // The function returns a reference that the caller only reads. Returning a copy instead lets the
  // reference be into any address space.
  bool by_value = false;
  // Threads that are no longer live call the function too, so that they reach its barriers.
  bool predicated = false;
};

// In OpenCL only the kernel can declare local memory or receive buffers, so it passes them on to
// other functions as hidden parameters. This is a set of indexes of such parameters.
using HiddenSet = std::set<size_t>;

// What a caller needs to know about a printed specialization.
struct Instance {
  std::string name;
  Slots result;
  HiddenSet hidden;
};

class TranslationUnit {
 public:
  explicit TranslationUnit(const Analysis& known);

  v1::Port Print();

  const Instance& Instantiate(const Specialization& spec);
  // Defines a helper function once, and returns its name. `parameters` and `body` include brackets.
  std::string Helper(const std::string& stem, const std::string& result,
                     const std::string& parameters, const std::string& body);

  // Returns the lvalue of a shared or constant variable, and adds any parameter that it needs.
  Code StaticVariable(const clang::VarDecl& variable, HiddenSet& hidden);
  const std::string& HiddenName(size_t index) const { return hidden_[index].name; }
  const std::string& HiddenDeclaration(size_t index) const { return hidden_[index].parameter; }
  // These return calls of helpers.
  std::string ThreadRank();
  std::string BlockSize();

  // extra_parameters.cc: what the ported kernel adds to the original.
  // Returns a pointer to the int in global memory that receives the line of a failed assert.
  Code FaultLine(HiddenSet& hidden);
  // Returns a pointer to the int in local memory with which the threads of a block are counted.
  Code VoteCounter(HiddenSet& hidden);
  // Returns a pointer to the local memory through which a warp's lanes exchange values.
  Code Lanes(HiddenSet& hidden);
  // With loops over the threads, returns a component of threadIdx.
  Code ThreadAxis(unsigned axis, HiddenSet& hidden);
  // A function that has such loops gets none of those from its caller.
  void DropThreadAxes(HiddenSet& hidden) const;
  struct Texture {
    Code texels;
    Code layout;
  };
  std::vector<Texture> Textures(HiddenSet& hidden);
  // The parameter for one of Analysis::bound.
  const std::string& BoundName(size_t index) const { return hidden_[index].name; }
  void AddToPrologue(std::string line) { prologue_.push_back(std::move(line)); }
  // These are complete once the kernel's body has been printed.
  std::vector<std::string> ExtraParameters();
  const std::vector<std::string>& prologue() const { return prologue_; }
  const std::vector<std::string>& epilogue() const { return epilogue_; }

  Diagnostics& diag() { return diag_; }
  Names& names() { return names_; }
  TypePrinter& types() { return types_; }
  const Analysis& analysis() const { return analysis_; }

 private:
  struct HiddenParameter {
    std::string name;
    std::string parameter;
    // The variable, as accessed through the parameter.
    Code lvalue;
  };

  size_t AddHidden(const clang::VarDecl& variable, const std::string& name, Slot space);
  size_t Shared(const clang::VarDecl& variable);
  size_t DynamicShared(const clang::VarDecl& variable);
  size_t Symbol(const clang::VarDecl& variable);
  std::string Table(const clang::VarDecl& variable, const std::string& wanted);
  void AddBoundParameters();
  size_t Counter(std::optional<size_t>& index, const std::string& wanted, Slot space);

  const Analysis& analysis_;
  Diagnostics diag_;
  Names names_;
  TypePrinter types_;
  std::map<std::string, Instance> instances_;
  std::map<std::string, std::string> helpers_;
  // The first are those of Analysis::bound.
  std::vector<HiddenParameter> hidden_;
  std::map<const clang::VarDecl*, size_t> variables_;
  std::map<const clang::VarDecl*, std::string> tables_;
  // The hidden parameter of each symbol, by its name in the signature.
  std::map<std::string, size_t> symbols_;
  std::optional<size_t> fault_;
  std::optional<size_t> vote_counter_;
  std::optional<size_t> lanes_;
  std::map<unsigned, size_t> thread_axes_;
  std::string dynamic_shared_;
  std::set<const void*> dynamic_types_;
  uint64_t static_local_bytes_ = 0;
  std::vector<v1::Extra> extras_;
  std::vector<std::string> prologue_;
  std::vector<std::string> epilogue_;
  std::string tables_text_;
  std::string helpers_text_;
  std::string functions_text_;
};

}  // namespace encke::kernels::to_opencl
