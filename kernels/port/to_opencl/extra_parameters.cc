// TranslationUnit: the parameters and the helpers' memory that a port adds to its kernel.
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "kernels/port/to_opencl/translation_unit.h"

namespace encke::kernels::to_opencl {

constexpr char kGiven[] = "_given";

void TranslationUnit::AddBoundParameters() {
  for (const auto& [extra, variable, path] : analysis_.bound) {
    if (variable != nullptr) {
      const Diagnostics::Scope scope(diag_, variable->getLocation());
      const std::string name = names_.Global(SafeName(variable->getNameAsString()));
      // A variable that holds a pointer is refused where it is used, which may be in dead code.
      if (types_.SlotCount(variable->getType()) == 0) {
        variables_[variable] = AddHidden(*variable, name, kGlobal);
      } else {
        hidden_.push_back({name, "__global uchar* " + name});
      }
      continue;
    }
    const std::string name =
        names_.Global("encke_" + absl::AsciiStrToLower(v1::Extra::Kind_Name(extra.kind())));
    if (extra.kind() == v1::Extra::TEXTURE) {
      hidden_.push_back({name, types_.Declare(TextureLayoutType(diag_.context()), name, {})});
      // NVIDIA's compiler makes code that faults if a kernel passes its own struct parameter on.
      prologue_.push_back(absl::StrCat(hidden_.back().parameter, " = ", name, kGiven, ";"));
    } else {
      const char* type = extra.kind() == v1::Extra::OFFSET ? "long " : "__global uchar* ";
      hidden_.push_back({name, type + name});
    }
  }
}

size_t TranslationUnit::Counter(std::optional<size_t>& index, const std::string& wanted,
                                Slot space) {
  if (!index) {
    index = hidden_.size();
    const std::string name = names_.Global(wanted);
    hidden_.push_back({name, absl::StrCat(analysis_.inference.Qualifier(space), " int* ", name)});
    if (space == kLocal) {
      prologue_.push_back(absl::StrCat("__local int ", name, "[1];"));
      static_local_bytes_ += sizeof(int32_t);
    }
  }
  return *index;
}

Code TranslationUnit::FaultLine(HiddenSet& hidden) {
  return {HiddenName(*hidden.insert(Counter(fault_, "encke_fault", kGlobal)).first)};
}

Code TranslationUnit::VoteCounter(HiddenSet& hidden) {
  return {HiddenName(*hidden.insert(Counter(vote_counter_, "encke_tally", kLocal)).first)};
}

// collectives.cc says what the words after the first of each thread hold.
Code TranslationUnit::Lanes(HiddenSet& hidden) {
  if (!lanes_) {
    lanes_ = hidden_.size();
    const std::string name = names_.Global("encke_lanes");
    hidden_.push_back({name, "__local uint* " + name});
    if (analysis_.convergence.warps_diverge) {
      const bool loops = analysis_.loops_threads;
      const std::string each = loops ? absl::StrCat(kForEachThread, " ") : "";
      const std::string own = absl::StrCat(BlockSize(), " + ", loops ? "encke_t" : ThreadRank());
      const std::string missed = absl::StrCat(name, "[2 * ", own, "]");
      prologue_.push_back(absl::StrCat(each, name, "[", own, "] = ", missed, " = 0;"));
      if (!loops) prologue_.emplace_back("barrier(CLK_LOCAL_MEM_FENCE);");
      HiddenSet of_kernel;
      epilogue_.push_back(absl::StrCat(each, "if (", missed, " > 1) atomic_cmpxchg(",
                                       FaultLine(of_kernel).text, ", 0, -1);"));
    }
  }
  return {HiddenName(*hidden.insert(*lanes_).first)};
}

Code TranslationUnit::ThreadAxis(unsigned axis, HiddenSet& hidden) {
  const auto [known, added] = thread_axes_.try_emplace(axis, hidden_.size());
  if (added) hidden_.push_back({kThreadAxes[axis], absl::StrCat("int ", kThreadAxes[axis])});
  return {HiddenName(*hidden.insert(known->second).first)};
}

void TranslationUnit::DropThreadAxes(HiddenSet& hidden) const {
  for (const auto& [axis, index] : thread_axes_) hidden.erase(index);
}

std::vector<TranslationUnit::Texture> TranslationUnit::Textures(HiddenSet& hidden) {
  std::vector<Texture> textures;
  for (size_t i = 0; i < analysis_.bound.size(); ++i) {
    if (analysis_.bound[i].extra.kind() != v1::Extra::TEXELS) continue;
    hidden.insert({i, i + 1, i + 2});
    textures.push_back({Infix({BoundName(i)}, "+", {BoundName(i + 1)}), {BoundName(i + 2)}});
    textures.back().texels.slots = {kGlobal};
  }
  return textures;
}

std::vector<std::string> TranslationUnit::ExtraParameters() {
  std::vector<std::string> parameters;
  const auto add = [&](v1::Extra::Kind kind, std::string parameter) -> v1::Extra& {
    parameters.push_back(std::move(parameter));
    extras_.emplace_back().set_kind(kind);
    return extras_.back();
  };
  for (size_t i = 0; i < analysis_.bound.size(); ++i) {
    parameters.push_back(hidden_[i].parameter);
    if (analysis_.bound[i].extra.kind() == v1::Extra::TEXTURE) parameters.back() += kGiven;
    extras_.push_back(analysis_.bound[i].extra);
  }
  if (lanes_) {
    const size_t words = analysis_.convergence.warps_diverge ? 3 : 1;
    add(v1::Extra::LANES, hidden_[*lanes_].parameter).set_size_bytes(words * sizeof(uint32_t));
  }
  if (!dynamic_shared_.empty()) add(v1::Extra::SHARED, "__local uint4* " + dynamic_shared_);
  for (const v1::Symbol& symbol : analysis_.original.signature.symbols()) {
    if (analysis_.original.in_program) break;
    // An unused symbol needs a parameter too, since a job may set one that only dead code mentions.
    const auto used = symbols_.find(symbol.name());
    v1::Extra& extra =
        add(v1::Extra::SYMBOL, used != symbols_.end()
                                   ? hidden_[used->second].parameter
                                   : "__constant uchar* " + names_.Global("unused_symbol"));
    extra.set_name(symbol.name());
    extra.set_size_bytes(symbol.size_bytes());
  }
  if (fault_) add(v1::Extra::FAULT, hidden_[*fault_].parameter);
  return parameters;
}

}  // namespace encke::kernels::to_opencl
