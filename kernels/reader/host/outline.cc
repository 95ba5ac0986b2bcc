#include "kernels/reader/host/outline.h"

#include <algorithm>

namespace encke::kernels::host {
namespace {

class Outliner {
 public:
  Outliner(const TokenList& code, size_t begin, size_t limit)
      : code_(code), begin_(begin), limit_(limit), at_(begin) {}

  Outline Run() && {
    while (at_ < limit_ && !ended_) Step();
    outline_.end = std::min(at_, limit_);
    outline_.body = std::min(body_, outline_.end);
    return std::move(outline_);
  }

 private:
  enum class Part { kHead, kBases, kMemberInitialisers, kInitialiser };

  // Parentheses after these hold no parameters.
  bool IsAttribute(size_t at) const {
    return code_.Is(at + 1, "(") &&
           code_.IsAny(at, {"__attribute__", "__attribute", "__declspec", "alignas", "__align__",
                            "__builtin_align__", "__launch_bounds__", "__cluster_dims__",
                            "__maxnreg__", "decltype", "typeof", "__typeof__", "noexcept", "throw",
                            "requires", "explicit", "static_assert", "asm", "__asm__"});
  }

  size_t AfterAttributes(size_t at) const {
    while (IsAttribute(at) || code_.Is(at, "[")) at = code_.After(IsAttribute(at) ? at + 1 : at);
    return at;
  }

  void Step() {
    if (code_.IsAny(at_, {";", "}"})) {
      ended_ = true;
      ++at_;
    } else if (code_.Is(at_, "{")) {
      Brace();
    } else if (part_ == Part::kHead) {
      StepInHead();
    } else {
      if (part_ == Part::kInitialiser && code_.Is(at_, ",")) part_ = Part::kHead;
      at_ = code_.After(at_);
    }
  }

  void StepInHead() {
    const bool word = code_.IsName(at_) || code_[at_].kind == Token::kKeyword;
    if (word && at_ < body_) outline_.specifiers.insert(code_[at_].text);
    if (IsAttribute(at_)) {
      at_ = code_.After(at_ + 1);
    } else if (code_.Is(at_, "template")) {
      at_ = code_.AfterAngles(at_ + 1);
    } else if (code_.Is(at_, "=")) {
      Enter(Part::kInitialiser);
    } else if (outline_.is_function) {
      StepAfterParameters();
    } else if (code_.Is(at_, "operator")) {
      Operator();
    } else if (code_.IsAny(at_, {"struct", "class", "union", "enum"})) {
      ClassKey();
    } else if (code_.IsName(at_)) {
      Name();
    } else {
      if (code_.Is(at_, "(")) Parenthesised();
      at_ = code_.After(at_);
    }
  }

  void StepAfterParameters() {
    if (code_.Is(at_, ":")) return Enter(Part::kMemberInitialisers);
    // One declaration may have several functions, as in `int f(int), g(int);`.
    if (code_.Is(at_ - 1, ",") && code_.IsName(at_)) outline_.names.push_back(at_);
    at_ = code_.IsName(at_) ? code_.AfterAngles(at_ + 1) : code_.After(at_);
  }

  void Enter(Part part) {
    part_ = part;
    body_ = std::min(body_, at_++);
  }

  void Operator() {
    outline_.names = {at_};
    outline_.is_function = true;
    at_ = code_.After(at_ + 1);
    while (at_ < limit_ && !code_.IsAny(at_, {"(", ";"})) ++at_;
  }

  void ClassKey() {
    const bool enumeration = code_.Is(at_++, "enum");
    if (enumeration && code_.IsAny(at_, {"class", "struct"})) ++at_;
    size_t next = AfterAttributes(at_);
    std::optional<size_t> tag;
    while (code_.IsName(next) && (!tag || code_.Is(next - 1, "::"))) {
      tag = next;
      next = code_.AfterAngles(next + 1);
      if (code_.Is(next, "::")) ++next;
    }
    if (code_.Is(next, "final")) ++next;
    // Otherwise the type is only used, as in `struct timeval start;`.
    if (!code_.IsAny(next, {"{", ":", ";"})) return;
    if (tag) outline_.names.push_back(*tag);
    outline_.tag = tag;
    outline_.defines_type = true;
    enumeration_ = enumeration;
    part_ = Part::kBases;
    at_ = next;
  }

  void Name() {
    const size_t name = at_;
    at_ = code_.AfterAngles(at_ + 1);
    if (code_.Is(at_, "(") && !code_.IsAny(at_ + 1, {"*", "&"})) {
      outline_.is_function = outline_.names.empty() && code_[at_ + 1].kind != Token::kLiteral &&
                             !code_.IsAny(at_ + 1, {"(", "-", "{", "new", "sizeof"});
      outline_.names.push_back(name);
      at_ = code_.After(at_);
      // With no type before it, this is a macro that a missing header defines.
      ended_ = name == begin_ && code_[at_].starts_line &&
               !code_.IsAny(at_, {"{", ":", ";", "=", "noexcept", "try"});
    } else if (code_.IsAny(at_, {";", ",", "=", "[", "{", ")"}) ||
               (IsAttribute(at_) && name != begin_)) {
      if (!code_[name].text.ends_with("__")) outline_.names.push_back(name);
    }
  }

  // Finds a name in parentheses, as in `void (*handler)(int)`.
  void Parenthesised() {
    if (!outline_.names.empty() && !code_.IsAny(at_ + 1, {"*", "&"})) return;
    for (size_t inner = at_ + 1; inner < code_.After(at_); ++inner) {
      if (!code_.IsName(inner)) continue;
      outline_.names.push_back(inner);
      return;
    }
  }

  void Brace() {
    const size_t open = at_;
    at_ = code_.After(open);
    if (part_ == Part::kInitialiser) return;
    if (part_ == Part::kMemberInitialisers && !code_.IsAny(open - 1, {")", "}", "..."})) return;
    body_ = std::min(body_, open);
    if (part_ == Part::kBases) {
      TypeBody(open);
    } else if (outline_.is_function || code_.Is(open - 1, ")") || open == begin_) {
      outline_.is_function = true;
      while (code_.Is(at_, "catch")) at_ = code_.After(code_.After(at_ + 1));
      if (code_.Is(at_, ";")) ++at_;
      ended_ = true;
    }
  }

  void TypeBody(size_t open) {
    part_ = Part::kHead;
    if (!enumeration_) {
      outline_.members = open;
      return;
    }
    for (size_t inner = open + 1; inner < at_; inner = code_.After(inner)) {
      if (code_.IsName(inner) && code_.IsAny(inner - 1, {"{", ","})) {
        outline_.names.push_back(inner);
      }
    }
  }

  const TokenList& code_;
  const size_t begin_;
  const size_t limit_;
  size_t at_;
  size_t body_ = limit_;
  Part part_ = Part::kHead;
  bool enumeration_ = false;
  bool ended_ = false;
  Outline outline_;
};

}  // namespace

Outline OutlineOf(const TokenList& code, size_t begin, size_t limit) {
  return Outliner(code, begin, limit).Run();
}

}  // namespace encke::kernels::host
