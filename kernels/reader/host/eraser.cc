#include "kernels/reader/host/eraser.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace encke::kernels::host {
namespace {

void BlankOut(std::string& text, size_t begin, size_t end) {
  std::replace_if(
      text.begin() + begin, text.begin() + end, [](char c) { return c != '\n'; }, ' ');
}

// Whether a directive may still have an effect after the declaration that contains it.
bool OutlastsDeclaration(const Directive& directive, absl::string_view file) {
  if (directive.name != "pragma") return directive.name != "include" && directive.name != "error";
  const absl::string_view text = file.substr(directive.begin, directive.end - directive.begin);
  return absl::StrContains(text, "pack") || absl::StrContains(text, "_macro");
}

// The index after the tokens that come from the same source text as `at`: several, for a macro.
size_t EndOfUse(const TokenList& code, size_t at) {
  size_t end = at + 1;
  while (end < code.size() && code[end].begin == code[at].begin &&
         code[end].inclusion == code[at].inclusion) {
    ++end;
  }
  return end;
}

}  // namespace

Eraser::Eraser(const v1::Program& program, const TokenList& code,
               const std::vector<Declaration>& declarations, const std::vector<bool>& kept)
    : program_(program) {
  for (const v1::ProgramFile& file : program.files()) {
    directives_.push_back(ScanText(file.text()).directives);
  }
  std::vector<bool> erased(code.size());
  for (size_t i = 0; i < declarations.size(); ++i) {
    if (kept[i]) continue;
    std::fill(erased.begin() + declarations[i].begin, erased.begin() + declarations[i].end, true);
  }
  // A file that is included twice keeps whatever either inclusion needs.
  std::set<Position> needed;
  std::map<Position, int> uses;
  for (size_t at = 0, end = 0; at < code.size(); at = end) {
    end = EndOfUse(code, at);
    const size_t dropped = std::count(erased.begin() + at, erased.begin() + end, true);
    if (end - at > 1) ++uses[code[at].begin];
    if (dropped == end - at) continue;
    needed.insert(code[at].begin);
    for (size_t inner = at; dropped > 0 && inner < end; ++inner) {
      if (!erased[inner]) absl::StrAppend(&insertions_[code[at].begin], code[inner].text, " ");
    }
  }
  std::erase_if(insertions_, [&](const auto& insertion) { return uses[insertion.first] > 1; });
  for (const auto& [position, text] : insertions_) needed.erase(position);
  for (size_t i = 0; i < declarations.size(); ++i) {
    if (!kept[i]) EraseTokens(code, declarations[i].begin, declarations[i].end, needed);
  }
}

void Eraser::EraseTokens(const TokenList& code, size_t begin, size_t end,
                         const std::set<Position>& needed) {
  const Token& first = code[begin];
  const Token& last = code[end - 1];
  if (first.inclusion != last.inclusion) {
    for (size_t at = begin; at < end; ++at) EraseTokens(code, at, at + 1, needed);
    return;
  }
  const auto next_needed = needed.lower_bound(first.begin);
  if (next_needed == needed.end() || *next_needed > last.begin) Erase(first.begin, last.end);
}

void Eraser::Erase(Position begin, size_t end) {
  std::string& text = *program_.mutable_files(begin.file)->mutable_text();
  const std::vector<Directive>& directives = directives_[begin.file];
  size_t from = begin.offset;
  for (auto directive = std::ranges::lower_bound(directives, from, {}, &Directive::begin);
       directive != directives.end() && directive->begin < end; ++directive) {
    if (!OutlastsDeclaration(*directive, text)) continue;
    BlankOut(text, from, directive->begin);
    from = std::min(directive->end, end);
  }
  BlankOut(text, from, end);
}

void Eraser::EraseDirective(Position hash) {
  const std::vector<Directive>& directives = directives_[hash.file];
  const auto found = std::ranges::lower_bound(directives, hash.offset, {}, &Directive::begin);
  if (found == directives.end() || found->begin != hash.offset) return;
  BlankOut(*program_.mutable_files(hash.file)->mutable_text(), found->begin, found->end);
}

v1::Program Eraser::Result() const {
  v1::Program result = program_;
  for (auto insertion = insertions_.rbegin(); insertion != insertions_.rend(); ++insertion) {
    const auto& [position, text] = *insertion;
    result.mutable_files(position.file)->mutable_text()->insert(position.offset, text);
  }
  return result;
}

Position Eraser::Original(Position position) const {
  for (const auto& [at, text] : insertions_) {
    if (at.file != position.file || at.offset >= position.offset) continue;
    position.offset -= std::min(text.size(), position.offset - at.offset);
  }
  return position;
}

}  // namespace encke::kernels::host
