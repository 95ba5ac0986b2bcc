#include "kernels/reader/host/selection.h"

#include <algorithm>

#include "kernels/reader/host/headers.h"

namespace encke::kernels::host {
namespace {

class Selector {
 public:
  Selector(const TokenList& code, const std::vector<ExtraNames>& extra_names,
           const Declarations& declarations)
      : code_(code), declarations_(declarations), owners_(code.size(), kNoOwner) {
    const std::vector<Declaration>& all = declarations.all;
    // A method comes after its class, and so replaces the class as the owner of its tokens.
    for (size_t i = 0; i < all.size(); ++i) {
      std::fill(owners_.begin() + all[i].begin, owners_.begin() + all[i].end, i);
      if (!all[i].is_member && all[i].role != Declaration::Role::kUsingDirective)
        declared_.insert(all[i].names.begin(), all[i].names.end());
    }
    selection_.kept.resize(all.size());
    extra_names_.resize(all.size());
    for (const ExtraNames& extra : extra_names) {
      const size_t next = extra.next_token;
      const size_t owner = next < code.size() ? owners_[next] : kNoOwner;
      const bool inside = owner != kNoOwner && all[owner].begin != next;
      for (const std::string& word : extra.words) {
        if (inside) {
          extra_names_[owner].insert(word);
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
        !std::ranges::all_of(declaration.required_classes,
                             [&](const std::string& name) { return mentioned_.contains(name); })) {
      return false;
    }
    if (declaration.role == Declaration::Role::kImplicit) return true;
    return std::ranges::any_of(declaration.names, [&](const std::string& name) {
      if (declaration.role == Declaration::Role::kUsingDirective) {
        return declarations_.namespaces.contains(name) ||
               UsesNamespace(name, selection_.external) || IsAlias(name);
      }
      return mentioned_.contains(name) || (declaration.is_member && members_.contains(name));
    });
  }

  // Whether `name` is an alias of a needed namespace, as in `namespace cg = cooperative_groups;`.
  bool IsAlias(const std::string& name) const {
    return std::ranges::any_of(declarations_.all, [&](const Declaration& other) {
      return code_.Is(other.begin, "namespace") && other.names.contains(name) &&
             (declarations_.namespaces.contains(code_[other.begin + 3].text) ||
              UsesNamespace(code_[other.begin + 3].text, selection_.external));
    });
  }

  void Mention(const std::string& name) {
    if (mentioned_.insert(name).second && !declared_.contains(name))
      selection_.external.insert(name);
  }

  void Keep(size_t index) {
    selection_.kept[index] = true;
    for (const std::string& word : extra_names_[index]) Mention(word);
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

  const TokenList& code_;
  const Declarations& declarations_;
  // For each token, the innermost declaration.
  std::vector<size_t> owners_;
  std::vector<NameSet> extra_names_;
  NameSet declared_;
  NameSet mentioned_;
  // A range-for and a structured binding call these without naming them.
  NameSet members_ = {"begin", "end", "get"};
  Selection selection_;
};

}  // namespace

Selection Select(const TokenList& code, const std::vector<ExtraNames>& extra_names,
                 const Declarations& declarations, const std::set<size_t>& excluded) {
  return Selector(code, extra_names, declarations).Run(excluded);
}

}  // namespace encke::kernels::host
