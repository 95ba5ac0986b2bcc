// What printing the program reveals about its pointers. The program is printed again until a pass
// reveals nothing new.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace encke::kernels::to_opencl {

// An address space, or an unknown that stands for one.
using Slot = size_t;
constexpr Slot kPrivate = 0;
constexpr Slot kGlobal = 1;
constexpr Slot kLocal = 2;
constexpr Slot kConstant = 3;

// One for each pointer that a value holds, at any depth, with a pointer before what it points to.
using Slots = std::vector<Slot>;

class Inference {
 public:
  // The unknowns that a function asks for at its `turn`, which are the same in every pass.
  Slots Unknowns(const std::string& function, size_t turn, size_t count);
  // The space, if it is known. Otherwise the oldest unknown that must equal it.
  Slot Resolve(Slot slot) const;
  // False if they are known to differ.
  bool Equate(Slot first, Slot second);
  // As __global. Empty for private memory.
  const char* Qualifier(Slot slot) const;

  // Memory of another type is accessed as this one.
  void NotePunned(const void* type) { learned_ |= punned_.insert(type).second; }
  bool IsPunned(const void* type) const { return punned_.contains(type); }
  // A pointer is cast to a type with a stricter alignment.
  void NoteRealignment();
  bool realigns() const { return realigns_; }

  // Ends a pass. True if what it printed stands.
  bool Settled();

 private:
  std::vector<Slot> parents_ = {kPrivate, kGlobal, kLocal, kConstant};
  std::map<std::pair<std::string, size_t>, Slots> unknowns_;
  std::set<const void*> punned_;
  bool realigns_ = false;
  bool learned_ = false;
};

}  // namespace encke::kernels::to_opencl
