// Infers the address space of each pointer, which OpenCL C needs and CUDA leaves out. Printing the
// program unifies the spaces that must be equal, and is repeated until a pass learns nothing new.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace encke::kernels::to_opencl {

// An address space, or a variable (an "unknown") for one that has yet to be inferred.
using Slot = size_t;
constexpr Slot kPrivate = 0;
constexpr Slot kGlobal = 1;
constexpr Slot kLocal = 2;
constexpr Slot kConstant = 3;

// A value has one slot for each pointer in it, at any depth. A pointer precedes what it points to.
using Slots = std::vector<Slot>;

class Inference {
 public:
  // Returns the unknowns for a function's `index`th request, which are the same in every pass.
  Slots Unknowns(const std::string& function, size_t index, size_t count);
  // Returns the space if it is known, and otherwise the oldest unknown that must equal `slot`.
  Slot Resolve(Slot slot) const;
  // Records that the two are the same space. Returns false if they are known to differ.
  bool Unify(Slot first, Slot second);
  // Returns a qualifier such as __global, or an empty string for private memory.
  const char* Qualifier(Slot slot) const;

  // Records type punning: memory of another type is accessed as `type`.
  void NotePunned(const void* type) { learned_ |= punned_.insert(type).second; }
  bool IsPunned(const void* type) const { return punned_.contains(type); }
  // Records that some pointer is cast to a type with a stricter alignment.
  void NoteRealignment();
  bool realigns() const { return realigns_; }
  // Records an access that relies on a warp running in lockstep.
  void NoteLockstep(const void* access) { lockstep_.insert(access); }
  const std::set<const void*>& lockstep() const { return lockstep_; }

  // Returns true if the pass learned nothing new, so that what it printed is final.
  bool EndPass();

 private:
  // A union-find forest over all slots.
  std::vector<Slot> parents_ = {kPrivate, kGlobal, kLocal, kConstant};
  std::map<std::pair<std::string, size_t>, Slots> unknowns_;
  std::set<const void*> punned_;
  std::set<const void*> lockstep_;
  bool realigns_ = false;
  bool learned_ = false;
};

}  // namespace encke::kernels::to_opencl
