#include "kernels/port/to_opencl/inference.h"

#include <algorithm>
#include <utility>

namespace encke::kernels::to_opencl {

Slots Inference::Unknowns(const std::string& function, size_t index, size_t count) {
  Slots& slots = unknowns_[{function, index}];
  while (slots.size() < count) {
    slots.push_back(parents_.size());
    parents_.push_back(parents_.size());
  }
  return slots;
}

Slot Inference::Resolve(Slot slot) const {
  while (parents_[slot] != slot) slot = parents_[slot];
  return slot;
}

bool Inference::Unify(Slot first, Slot second) {
  const auto [older, newer] = std::minmax({Resolve(first), Resolve(second)});
  if (older == newer) return true;
  if (newer <= kConstant) return false;
  parents_[newer] = older;
  learned_ = true;
  return true;
}

const char* Inference::Qualifier(Slot slot) const {
  static constexpr const char* kQualifiers[] = {"", "__global", "__local", "__constant"};
  const Slot space = Resolve(slot);
  return kQualifiers[space <= kConstant ? space : kGlobal];
}

void Inference::NoteRealignment() { learned_ |= !std::exchange(realigns_, true); }

bool Inference::EndPass() {
  // A pointer whose space is still unknown only ever holds null, so any space will do.
  if (!learned_) {
    for (Slot slot = 0; slot < parents_.size(); ++slot) Unify(slot, kGlobal);
  }
  return !std::exchange(learned_, false);
}

}  // namespace encke::kernels::to_opencl
