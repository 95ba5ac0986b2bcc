#include "kernels/reader/host/tokens.h"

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
