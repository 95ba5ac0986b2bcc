#include "kernels/reader/host/tokens.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "clang/Basic/SourceManager.h"
#include "clang/Lex/Preprocessor.h"
#include "llvm/Support/Path.h"

namespace encke::kernels::host {
namespace {

class DirectiveRecorder : public clang::PPCallbacks {
 public:
  DirectiveRecorder(clang::Preprocessor& preprocessor, bool branches_vary, Preprocessed& result)
      : preprocessor_(preprocessor),
        sources_(preprocessor.getSourceManager()),
        branches_vary_(branches_vary),
        result_(result) {}

  void PragmaDirective(clang::SourceLocation hash, clang::PragmaIntroducerKind kind) override {
    if (kind != clang::PIK_HashPragma) return;
    const char* after_hash = sources_.getCharacterData(hash) + 1;
    AddExtraNames({after_hash, std::strcspn(after_hash, "\n")});
  }

  void SourceRangeSkipped(clang::SourceRange range, clang::SourceLocation /*endif*/) override {
    if (!branches_vary_) return;
    const char* begin = sources_.getCharacterData(range.getBegin());
    AddExtraNames({begin, static_cast<size_t>(sources_.getCharacterData(range.getEnd()) - begin)});
  }

 private:
  void AddExtraNames(absl::string_view text) {
    const ScanResult scan = ScanText(NormaliseText(text));
    NameSet words;
    for (const std::string& word : scan.code) AddExpanded(word, words);
    for (const std::string& word : scan.in_macro_bodies) AddExpanded(word, words);
    result_.extra_names.push_back({result_.tokens.size(), std::move(words)});
  }

  void AddExpanded(const std::string& word, NameSet& words) {
    if (!words.insert(word).second) return;
    const clang::MacroInfo* macro =
        preprocessor_.getMacroInfo(preprocessor_.getIdentifierInfo(word));
    if (macro == nullptr) return;
    for (const clang::Token& token : macro->tokens()) {
      if (token.isAnyIdentifier()) AddExpanded(token.getIdentifierInfo()->getName().str(), words);
    }
  }

  clang::Preprocessor& preprocessor_;
  const clang::SourceManager& sources_;
  const bool branches_vary_;
  Preprocessed& result_;
};

Token::Kind KindOf(const clang::Token& token) {
  if (token.is(clang::tok::identifier)) return Token::kName;
  if (token.isLiteral()) return Token::kLiteral;
  return token.getIdentifierInfo() != nullptr ? Token::kKeyword : Token::kPunctuation;
}

void LexAll(const v1::Program& program, clang::Preprocessor& preprocessor,
            std::vector<Token>& tokens) {
  const clang::SourceManager& sources = preprocessor.getSourceManager();
  std::map<clang::FileID, std::optional<Position>> files;
  preprocessor.EnterMainSourceFile();
  clang::Token token;
  for (preprocessor.Lex(token); token.isNot(clang::tok::eof); preprocessor.Lex(token)) {
    if (token.isAnnotation()) continue;
    const clang::CharSourceRange range = sources.getExpansionRange(token.getLocation());
    const auto [inclusion, begin] = sources.getDecomposedLoc(range.getBegin());
    const auto [file, first_seen] = files.try_emplace(inclusion);
    if (first_seen) file->second = PositionOf(program, sources, range.getBegin());
    if (!file->second) continue;
    const size_t end =
        sources.getFileOffset(range.getEnd()) +
        clang::Lexer::MeasureTokenLength(range.getEnd(), sources, preprocessor.getLangOpts());
    tokens.push_back({KindOf(token),
                      preprocessor.getSpelling(token),
                      {file->second->file, begin},
                      end,
                      inclusion.getHashValue(),
                      token.isAtStartOfLine()});
  }
}

}  // namespace

// Braces pair up whatever is between them, so that a stray parenthesis does only local harm.
TokenList::TokenList(const std::vector<Token>& tokens) : tokens_(tokens), partners_(tokens.size()) {
  std::vector<size_t> open;
  for (size_t at = 0; at < size(); ++at) {
    partners_[at] = at;
    if (IsAny(at, {"(", "[", "{"})) open.push_back(at);
    if (!IsAny(at, {")", "]", "}"})) continue;
    while (Is(at, "}") && !open.empty() && !Is(open.back(), "{")) open.pop_back();
    if (open.empty() || !Is(open.back(), Is(at, ")") ? "(" : Is(at, "]") ? "[" : "{")) continue;
    partners_[at] = open.back();
    partners_[open.back()] = at;
    open.pop_back();
  }
}

const Token& TokenList::operator[](size_t at) const {
  static const Token kNone = {.kind = Token::kPunctuation};
  return at < size() ? tokens_[at] : kNone;
}

bool TokenList::IsAny(size_t at, std::initializer_list<absl::string_view> texts) const {
  return std::ranges::find(texts, absl::string_view((*this)[at].text)) != texts.end();
}

size_t TokenList::After(size_t at) const {
  if (at >= size() || (Is(at, "{") && partners_[at] == at)) return size();
  return std::max(at, partners_[at]) + 1;
}

size_t TokenList::AfterAngles(size_t at) const {
  if (!Is(at, "<")) return at;
  int depth = 1;
  // In enable_if<N < 4>, one < is a comparison. The last > that was seen then ends the list.
  size_t last_close = at;
  for (size_t next = at + 1; next < size(); next = After(next)) {
    // The only braces in template arguments are empty, as in is_same<A, B>{}.
    if (Is(next, "{") && !(Is(next - 1, ">") && Is(next + 1, "}"))) break;
    if (IsAny(next, {";", ")", "]", "}", "->"})) break;
    if (Is(next, "<") && (IsName(next - 1) || (*this)[next - 1].kind == Token::kKeyword)) ++depth;
    if (!IsAny(next, {">", ">>", ">>>"})) continue;
    last_close = next + 1;
    depth -= static_cast<int>((*this)[next].text.size());
    if (depth <= 0) break;
  }
  return last_close;
}

Preprocessed Tokenize(const v1::Program& program, bool branches_vary) {
  Preprocessed result;
  result.notes = Preprocess(program, [&](clang::Preprocessor& preprocessor) {
    preprocessor.addPPCallbacks(
        std::make_unique<DirectiveRecorder>(preprocessor, branches_vary, result));
    LexAll(program, preprocessor, result.tokens);
  });
  return result;
}

std::optional<Position> PositionOf(const v1::Program& program, const clang::SourceManager& sources,
                                   clang::SourceLocation location) {
  if (location.isInvalid()) return std::nullopt;
  location = sources.getExpansionLoc(location);
  return PositionOf(program, llvm::sys::path::filename(sources.getFilename(location)).str(),
                    sources.getFileOffset(location));
}

std::optional<Position> PositionOf(const v1::Program& program, const std::string& file,
                                   size_t offset) {
  const auto found = std::ranges::find(program.files(), file, &v1::ProgramFile::name);
  if (found == program.files().end()) return std::nullopt;
  return Position{static_cast<int>(found - program.files().begin()), offset};
}

}  // namespace encke::kernels::host
