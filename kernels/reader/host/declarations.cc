#include "kernels/reader/host/declarations.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"

namespace encke::kernels::host {
namespace {

using Role = Declaration::Role;

bool IsDeviceQualifier(const TokenList& code, size_t at) {
  return code.IsAny(at, {"__global__", "__device__", "__constant__", "__shared__", "__managed__"});
}

class Splitter {
 public:
  explicit Splitter(const TokenList& code) : code_(code) {}

  Declarations Run(const std::string& kernel, const NameSet& launchers) && {
    Scope(0, code_.size());
    std::map<std::string, int> counts;
    for (const Declaration& declaration : result_.all) {
      for (const std::string& name : declaration.names) ++counts[name];
    }
    for (size_t i = 0; i < result_.all.size(); ++i) Refine(result_.all[i], outlines_[i], counts);
    for (size_t at = 0; at < code_.size(); ++at) {
      if (result_.kernels.contains(code_[at].text)) NoteLaunch(at, counts);
    }
    for (size_t i = 0; i < result_.all.size() && result_.kernels.contains(kernel); ++i) {
      Declaration& declaration = result_.all[i];
      if (declaration.role == Role::kDevice && !unbalanced_.contains(i) &&
          !declaration.names.empty() && !declaration.names.contains(kernel)) {
        declaration.role = Role::kNamed;
      }
      const auto launches = [&](const std::string& name) { return launchers.contains(name); };
      if (declaration.is_function && std::ranges::any_of(declaration.names, launches)) {
        declaration.role = Role::kDevice;
        declaration.suspect_until = 0;
      }
    }
    return std::move(result_);
  }

 private:
  // The brace of the namespace or linkage block that starts here, if one does.
  std::optional<size_t> OpenedScope(size_t at) {
    if (code_.Is(at, "extern") && code_[at + 1].kind == Token::kLiteral && code_.Is(at + 2, "{")) {
      return at + 2;
    }
    if (code_.Is(at, "inline")) ++at;
    if (!code_.Is(at, "namespace")) return std::nullopt;
    size_t next = at + 1;
    while (code_.IsName(next) || code_.IsAny(next, {"::", "inline"})) ++next;
    if (!code_.Is(next, "{")) return std::nullopt;
    for (++at; at < next; ++at) result_.namespaces.insert(code_[at].text);
    return next;
  }

  void Scope(size_t at, size_t limit) {
    while (at < limit) {
      if (const std::optional<size_t> open = OpenedScope(at)) {
        const bool outer = std::exchange(in_namespace_, in_namespace_ || !code_.Is(at, "extern"));
        at = code_.After(*open);
        Scope(*open + 1, code_.IsUnpairedBrace(*open) ? at : at - 1);
        in_namespace_ = outer;
        continue;
      }
      const Outline outline = OutlineOf(code_, at, limit);
      Add(at, outline, std::nullopt);
      if (outline.members) Members(outline, result_.all.size() - 1);
      at = outline.end;
    }
  }

  void Members(const Outline& of_class, size_t parent) {
    const size_t limit = code_.After(*of_class.members) - 1;
    for (size_t at = *of_class.members + 1; at < limit;) {
      if (code_.IsAny(at, {"public", "protected", "private"}) && code_.Is(at + 1, ":")) {
        at += 2;
        continue;
      }
      const Outline member = OutlineOf(code_, at, limit);
      if (member.members) Members(member, parent);
      if (CanLeaveClass(at, member, of_class)) Add(at, member, parent);
      at = member.end;
    }
  }

  // Members that affect the layout must stay: data, virtual methods and unknown macros.
  bool CanLeaveClass(size_t begin, const Outline& member, const Outline& of_class) const {
    const auto has = [&](const char* word) { return member.specifiers.contains(word); };
    if (!member.is_function || member.names.empty() || has("__device__") || has("virtual") ||
        has("override") || has("final") || has("typedef")) {
      return false;
    }
    return member.names[0] != begin || code_.Is(begin, "operator") ||
           (of_class.tag && code_.Is(begin, code_[*of_class.tag].text));
  }

  void Add(size_t begin, const Outline& outline, std::optional<size_t> parent) {
    Declaration declaration = {begin, outline.body, outline.end, parent, in_namespace_};
    for (const size_t name : outline.names) declaration.names.insert(code_[name].text);
    bool launches = false;
    bool unbalanced = false;
    for (size_t at = begin; at < outline.end; ++at) {
      declaration.has_device_qualifier |= IsDeviceQualifier(code_, at);
      launches |= code_.Is(at, "<<<");
      unbalanced |= code_.IsUnpairedBrace(at);
    }
    declaration.is_function = outline.is_function;
    declaration.is_member = parent.has_value();
    if (!parent && !outline.names.empty() && !outline.specifiers.contains("using")) {
      declaration.is_member = AddQualifiers(outline.names[0], declaration.required_classes);
    }
    if (IsOperator(outline) || IsSpecialisation(begin, outline)) {
      AddArgumentTypes(outline, declaration.required_classes);
    }
    // Code with unbalanced braces cannot be classified. It is kept for the compiler to report.
    if (unbalanced) unbalanced_.insert(result_.all.size());
    declaration.role = unbalanced ? Role::kDevice : RoleOf(declaration, outline, launches);
    if (declaration.role == Role::kUsingDirective) {
      const size_t first = begin + (code_.Is(begin + 2, "::") ? 3 : 2);
      declaration.names = {code_[first].text};
      // A namespace nested in std, such as std::chrono, is never needed.
      if (code_.Is(first, "std") && code_.Is(first + 1, "::")) declaration.names.clear();
    }
    if (outline.specifiers.contains("__global__")) {
      result_.kernels.insert(declaration.names.begin(), declaration.names.end());
    }
    if (outline.tag && !IsSpecialisation(begin, outline)) classes_.insert(code_[*outline.tag].text);
    result_.all.push_back(std::move(declaration));
    outlines_.push_back(outline);
  }

  Role RoleOf(const Declaration& declaration, const Outline& outline, bool launches) {
    const auto has = [&](const char* word) { return outline.specifiers.contains(word); };
    if (has("using") && has("namespace")) return Role::kUsingDirective;
    if (has("__global__")) return Role::kDevice;
    const bool implicit = IsOperator(outline);
    if (has("__device__") || has("__constant__") || has("__shared__") || has("__managed__")) {
      if (implicit || declaration.is_member) return Role::kImplicit;
      return has("__host__") ? Role::kNamed : Role::kDevice;
    }
    if (!outline.is_function) {
      const bool variable = !outline.defines_type && !has("typedef") && !has("using") &&
                            !has("namespace") && !has("concept");
      return variable && !has("const") && !has("constexpr") ? Role::kHost : Role::kNamed;
    }
    if (launches || has("__host__") ||
        (declaration.names.contains("main") && !declaration.is_member)) {
      result_.has_host_code = true;
      return Role::kHost;
    }
    return implicit ? Role::kImplicit : Role::kNamed;
  }

  bool IsOperator(const Outline& outline) const {
    return !outline.names.empty() && code_.Is(outline.names[0], "operator");
  }

  bool IsSpecialisation(size_t begin, const Outline& outline) const {
    return code_.Is(begin, "template") && !outline.names.empty() && !IsOperator(outline) &&
           (code_.Is(outline.names[0] + 1, "<") || code_.Is(begin + 2, ">"));
  }

  // For `Grid<T>::clear`, adds Grid. False if the name is not qualified.
  bool AddQualifiers(size_t name, NameSet& required_classes) const {
    size_t at = name - (code_.Is(name - 1, "~") ? 2 : 1);
    if (!code_.Is(at--, "::")) return false;
    for (int depth = 0; at < name && (depth > 0 || !code_.IsName(at)); --at) {
      if (code_.IsAny(at, {">", ">>", ">>>"})) depth += static_cast<int>(code_[at].text.size());
      if (code_.Is(at, "<")) --depth;
    }
    required_classes.insert(code_[at].text);
    return true;
  }

  void AddArgumentTypes(const Outline& outline, NameSet& required_classes) const {
    for (size_t at = outline.names[0] + 1; at < outline.body && !code_.Is(at, ":"); ++at) {
      if (code_.IsName(at) && code_.IsAny(at - 1, {"(", "<", ",", "const", "::"})) {
        required_classes.insert(code_[at].text);
      }
    }
  }

  // Makes the decisions that need all the declarations to be known.
  void Refine(Declaration& declaration, const Outline& outline,
              const std::map<std::string, int>& counts) const {
    std::erase_if(declaration.required_classes,
                  [&](const std::string& word) { return !classes_.contains(word); });
    if (declaration.role == Role::kDevice || declaration.role == Role::kUsingDirective) return;
    const auto has = [&](const char* word) { return outline.specifiers.contains(word); };
    const auto any_name = [&](const auto& test) {
      return std::ranges::any_of(declaration.names, test);
    };
    const bool unqualified = !has("__device__") && !has("constexpr");
    // A wrapper or a CPU version that shares a kernel's name would make that name ambiguous.
    if (outline.is_function && unqualified && !declaration.is_member &&
        any_name([&](const std::string& name) { return result_.kernels.contains(name); })) {
      declaration.role = Role::kHost;
    }
    if (IsSpecialisation(declaration.begin, outline) || (IsOperator(outline) && !unqualified)) {
      declaration.suspect_until = declaration.body;
    } else if ((outline.is_function && unqualified) ||
               !any_name([&](const std::string& name) { return counts.at(name) > 1; }) ||
               outline.defines_type) {
      declaration.suspect_until = declaration.end;
    }
  }

  void NoteLaunch(size_t kernel, const std::map<std::string, int>& declared) {
    const size_t end = code_.AfterAngles(kernel + 1);
    if (end == kernel + 1 || !code_.Is(end, "<<<")) return;
    std::string instance;
    for (size_t at = kernel; at < end; ++at) {
      // A template parameter or a local constant means nothing on a command line.
      if (code_.IsName(at) && !declared.contains(code_[at].text)) return;
      const bool spaced =
          at > kernel && (code_.Is(at - 1, ",") || (code_[at].kind != Token::kPunctuation &&
                                                    code_[at - 1].kind != Token::kPunctuation));
      absl::StrAppend(&instance, spaced ? " " : "", code_[at].text);
    }
    result_.launched.insert(instance);
  }

  const TokenList& code_;
  Declarations result_;
  std::vector<Outline> outlines_;
  std::set<size_t> unbalanced_;
  NameSet classes_;
  bool in_namespace_ = false;
};

}  // namespace

Declarations Split(const TokenList& code, const std::string& kernel, const NameSet& launchers) {
  return Splitter(code).Run(kernel, launchers);
}

}  // namespace encke::kernels::host
