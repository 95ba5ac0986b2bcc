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
      if (!all[i].is_member && all[i].role != Declaration::Role::kUsingDirective)
        declared_.insert(all[i].names.begin(), all[i].names.end());
    }
    selection_.kept.resize(all.size());
    asides_.resize(all.size());
    for (const Aside& aside : asides) {
      const size_t next = aside.next_token;
      const size_t owner = next < code.size() ? owners_[next] : kNoOwner;
      const bool inside = owner != kNoOwner && all[owner].begin != next;
      for (const std::string& word : aside.words) {
        if (inside) {
          asides_[owner].insert(word);
        } else {
          Mention(word);
        }
      }
    }
  }

  Selection Run(const std::set<size_t>& excluded) && {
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
    if (declaration.role == Declaration::Role::kDevice) return true;
    if (declaration.role == Declaration::Role::kHost ||
        (declaration.parent && !selection_.kept[*declaration.parent]) ||
        !std::ranges::all_of(declaration.subjects,
                             [&](const std::string& name) { return mentioned_.contains(name); })) {
      return false;
    }
    if (declaration.role == Declaration::Role::kImplied) return true;
    return std::ranges::any_of(declaration.names, [&](const std::string& name) {
      if (declaration.role == Declaration::Role::kUsingDirective) {
        return declarations_.namespaces.contains(name) || UsesNamespace(name, selection_.foreign) ||
               IsAlias(name);
      }
      return mentioned_.contains(name) || (declaration.is_member && members_.contains(name));
    });
  }

  // As cg is, after `namespace cg = cooperative_groups;`.
  bool IsAlias(const std::string& name) const {
    return std::ranges::any_of(declarations_.all, [&](const Declaration& other) {
      return code_.Is(other.begin, "namespace") && other.names.contains(name) &&
             (declarations_.namespaces.contains(code_[other.begin + 3].text) ||
              UsesNamespace(code_[other.begin + 3].text, selection_.foreign));
    });
  }

  void Mention(const std::string& name) {
    if (mentioned_.insert(name).second && !declared_.contains(name))
      selection_.foreign.insert(name);
  }

  void Keep(size_t index) {
    selection_.kept[index] = true;
    for (const std::string& word : asides_[index]) Mention(word);
    const Declaration& declaration = declarations_.all[index];
    for (size_t at = declaration.begin; at < declaration.end; ++at) {
      if (owners_[at] != index || !code_.IsName(at)) continue;
      const std::string& name = code_[at].text;
      const size_t before = code_.Is(at - 1, "template") ? at - 2 : at - 1;
      if (code_.IsAny(before, {".", "->"})) {
        members_.insert(name);
        continue;
      }
      Mention(name);
      if (code_.Is(at - 1, "::") && code_.Is(at - 2, "std") && !code_.Is(at - 4, "cuda")) {
        Mention("std::" + name);
      }
      if (code_.Is(at - 1, "namespace")) Mention("namespace " + name);
    }
  }

  const Code& code_;
  const Declarations& declarations_;
  // For each token, the innermost declaration.
  std::vector<size_t> owners_;
  std::vector<Words> asides_;
  Words declared_;
  Words mentioned_;
  // A range-for and a structured binding call these without naming them.
  Words members_ = {"begin", "end", "get"};
  Selection selection_;
};

}  // namespace

Selection Select(const Code& code, const std::vector<Aside>& asides,
                 const Declarations& declarations, const std::set<size_t>& excluded) {
  return Selector(code, asides, declarations).Run(excluded);
}

}  // namespace encke::kernels::host
