#include "kernels/reader/host/selection.h"

#include <algorithm>

#include "kernels/reader/host/headers.h"

namespace encke::kernels::host {
namespace {

class Selector {
 public:
  Selector(const Code& code, const std::vector<Aside>& asides, const Declarations& declarations)
      : code_(code), declarations_(declarations), owners_(code.size(), kNoOwner) {
    const std::vector<Declaration>& all = declarations.all;
    // A method comes after its class, and so takes its tokens from it.
    for (size_t i = 0; i < all.size(); ++i) {
      std::fill(owners_.begin() + all[i].begin, owners_.begin() + all[i].end, i);
    }
    selection_.kept.resize(all.size());
    asides_.resize(all.size());
    for (const Aside& aside : asides) {
      const size_t next = aside.next_token;
      const size_t owner = next < code.size() ? owners_[next] : kNoOwner;
      const bool inside = owner != kNoOwner && all[owner].begin != next;
      (inside ? asides_[owner] : selection_.mentioned)
          .insert(aside.words.begin(), aside.words.end());
    }
  }

  Selection Run(const Words& wanted, const std::set<size_t>& excluded) && {
    selection_.mentioned.insert(wanted.begin(), wanted.end());
    for (bool grew = true; grew;) {
      grew = false;
      // Backwards, since code mostly uses what comes before it.
      for (size_t i = declarations_.all.size(); i-- > 0;) {
        if (selection_.kept[i] || excluded.contains(i) || !IsNeeded(declarations_.all[i])) continue;
        Keep(i);
        grew = true;
      }
    }
    return std::move(selection_);
  }

 private:
  static constexpr size_t kNoOwner = -1;

  bool IsNeeded(const Declaration& declaration) const {
    const Words& mentioned = selection_.mentioned;
    if (declaration.role == Declaration::Role::kDevice) return true;
    if (declaration.role == Declaration::Role::kHost ||
        (declaration.parent && !selection_.kept[*declaration.parent]) ||
        !std::ranges::all_of(declaration.subjects,
                             [&](const std::string& name) { return mentioned.contains(name); })) {
      return false;
    }
    if (declaration.role == Declaration::Role::kImplied) return true;
    return std::ranges::any_of(declaration.names, [&](const std::string& name) {
      if (declaration.role == Declaration::Role::kUsingDirective) {
        return declarations_.namespaces.contains(name) || UsesNamespace(name, mentioned) ||
               IsAlias(name);
      }
      return mentioned.contains(name) || (declaration.is_member && members_.contains(name));
    });
  }

  // As cg is, after `namespace cg = cooperative_groups;`.
  bool IsAlias(const std::string& name) const {
    return std::ranges::any_of(declarations_.all, [&](const Declaration& other) {
      return code_.Is(other.begin, "namespace") && other.names.contains(name) &&
             (declarations_.namespaces.contains(code_[other.begin + 3].text) ||
              UsesNamespace(code_[other.begin + 3].text, selection_.mentioned));
    });
  }

  void Keep(size_t index) {
    selection_.kept[index] = true;
    Words& mentioned = selection_.mentioned;
    mentioned.merge(asides_[index]);
    const Declaration& declaration = declarations_.all[index];
    for (size_t at = declaration.begin; at < declaration.end; ++at) {
      if (owners_[at] != index || !code_.IsName(at)) continue;
      const std::string& name = code_[at].text;
      const size_t before = code_.Is(at - 1, "template") ? at - 2 : at - 1;
      (code_.IsAny(before, {".", "->"}) ? members_ : mentioned).insert(name);
      if (code_.Is(at - 1, "::") && code_.Is(at - 2, "std") && !code_.Is(at - 4, "cuda")) {
        mentioned.insert("std::" + name);
      }
      if (code_.Is(at - 1, "namespace")) mentioned.insert("namespace " + name);
    }
  }

  const Code& code_;
  const Declarations& declarations_;
  // For each token, the innermost declaration.
  std::vector<size_t> owners_;
  std::vector<Words> asides_;
  // A range-for and a structured binding call these without naming them.
  Words members_ = {"begin", "end", "get"};
  Selection selection_;
};

}  // namespace

Selection Select(const Code& code, const std::vector<Aside>& asides,
                 const Declarations& declarations, const Words& wanted,
                 const std::set<size_t>& excluded) {
  return Selector(code, asides, declarations).Run(wanted, excluded);
}

}  // namespace encke::kernels::host
