#include "kernels/reader/parse.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "clang/Frontend/CompilerInstance.h"
#include "clang/Frontend/FrontendActions.h"
#include "kernels/reader/options.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/VirtualFileSystem.h"

namespace encke::kernels {
namespace {

using Inspect = std::function<void(clang::ASTContext&, const ParseDiagnostics&)>;
using Lex = std::function<void(clang::Preprocessor&)>;

constexpr size_t kMaxLoggedErrors = 20;
constexpr size_t kMaxMessageBytes = 1024;
constexpr char kProgramFolder[] = "/program/";

std::string LogLine(const clang::SourceManager* sources, clang::SourceLocation location,
                    const char* level, llvm::StringRef message) {
  std::string place;
  if (sources != nullptr && location.isValid()) {
    if (const clang::PresumedLoc at = sources->getPresumedLoc(location); at.isValid()) {
      place = absl::StrCat(at.getFilename(), ":", at.getLine(), ":", at.getColumn(), ": ");
    }
  }
  return Printable(place + level + ": " + message.take_front(kMaxMessageBytes).str() + "\n");
}

void NoteError(const clang::SourceManager* sources, clang::SourceLocation location,
               llvm::StringRef message, ParseDiagnostics& notes) {
  if (sources != nullptr && location.isValid()) location = sources->getExpansionLoc(location);
  notes.errors.push_back(location);
  if (notes.errors.size() <= kMaxLoggedErrors) {
    notes.log += LogLine(sources, location, "error", message);
  } else if (notes.errors.size() == kMaxLoggedErrors + 1) {
    notes.log += "Further errors are left out.\n";
  }
}

class ErrorCollector : public clang::DiagnosticConsumer {
 public:
  explicit ErrorCollector(ParseDiagnostics& notes) : notes_(notes) {}

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level,
                        const clang::Diagnostic& diagnostic) override {
    if (level < clang::DiagnosticsEngine::Warning) return;
    llvm::SmallString<256> message;
    diagnostic.FormatDiagnostic(message);
    const auto* sources = diagnostic.hasSourceManager() ? &diagnostic.getSourceManager() : nullptr;
    if (level >= clang::DiagnosticsEngine::Error) {
      NoteError(sources, diagnostic.getLocation(), message, notes_);
    } else if (notes_.warnings.size() < kMaxLoggedErrors * kMaxMessageBytes) {
      notes_.warnings += LogLine(sources, diagnostic.getLocation(), "warning", message);
    }
  }

 private:
  ParseDiagnostics& notes_;
};

class DirectiveCollector : public clang::PPCallbacks {
 public:
  DirectiveCollector(const clang::SourceManager& sources, ParseDiagnostics& notes)
      : sources_(sources), notes_(notes) {}

  void InclusionDirective(clang::SourceLocation hash, const clang::Token& /*keyword*/,
                          llvm::StringRef spelling, bool angled, clang::CharSourceRange operand,
                          clang::OptionalFileEntryRef file, llvm::StringRef /*search_path*/,
                          llvm::StringRef /*relative_path*/, const clang::Module* /*module*/,
                          bool /*is_import*/, clang::SrcMgr::CharacteristicKind /*kind*/) override {
    if (file) return;
    notes_.missing.push_back({llvm::sys::path::filename(sources_.getFilename(hash)).str(),
                              sources_.getFileOffset(hash),
                              sources_.getFileOffset(sources_.getExpansionLoc(operand.getBegin())),
                              spelling.str(), angled});
    // A missing system header matters only once something from it is used.
    if (angled) return;
    NoteError(&sources_, hash, "'" + spelling.str() + "' was not found: give its folder with -I",
              notes_);
  }

  void SourceRangeSkipped(clang::SourceRange range, clang::SourceLocation /*endif*/) override {
    if (sources_.isInSystemHeader(range.getBegin())) return;
    notes_.skipped.append(sources_.getCharacterData(range.getBegin()),
                          sources_.getCharacterData(range.getEnd()));
    notes_.skipped += '\n';
  }

 private:
  const clang::SourceManager& sources_;
  ParseDiagnostics& notes_;
};

void CollectDirectives(clang::CompilerInstance& compiler, ParseDiagnostics& notes) {
  clang::Preprocessor& preprocessor = compiler.getPreprocessor();
  preprocessor.SetSuppressIncludeNotFoundError(true);
  preprocessor.addPPCallbacks(
      std::make_unique<DirectiveCollector>(compiler.getSourceManager(), notes));
}

class InspectAction : public clang::SyntaxOnlyAction {
 public:
  InspectAction(const Inspect& inspect, ParseDiagnostics& notes)
      : inspect_(inspect), notes_(notes) {}

  void ExecuteAction() override {
    CollectDirectives(getCompilerInstance(), notes_);
    SyntaxOnlyAction::ExecuteAction();
    inspect_(getCompilerInstance().getASTContext(), notes_);
  }

 private:
  const Inspect& inspect_;
  ParseDiagnostics& notes_;
};

class LexAction : public clang::PreprocessorFrontendAction {
 public:
  LexAction(const Lex& lex, ParseDiagnostics& notes) : lex_(lex), notes_(notes) {}

  void ExecuteAction() override {
    CollectDirectives(getCompilerInstance(), notes_);
    lex_(getCompilerInstance().getPreprocessor());
  }

 private:
  const Lex& lex_;
  ParseDiagnostics& notes_;
};

llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> FilesOf(const v1::Program& program,
                                                        const Headers& system) {
  auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  llvm::cantFail(llvm::errorCodeToError(files->setCurrentWorkingDirectory("/")));
  const auto add = [&](const std::string& path, absl::string_view text) {
    files->addFile(path, 0, llvm::MemoryBuffer::getMemBufferCopy({text.data(), text.size()}));
  };
  for (const auto& [path, text] : system) add(path, text);
  for (const v1::ProgramFile& file : program.files()) {
    add(kProgramFolder + file.name(), file.text());
  }
  return files;
}

void RunFrontEnd(const v1::Program& program, const Headers& system, clang::FrontendAction& action,
                 ParseDiagnostics& notes, const std::vector<std::string>& more_arguments = {}) {
  std::vector<std::string> arguments = ClangArguments(program);
  arguments.insert(arguments.end(), more_arguments.begin(), more_arguments.end());
  arguments.push_back(kProgramFolder + program.files(0).name());
  std::vector<const char*> pointers;
  pointers.reserve(arguments.size());
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());

  ErrorCollector errors(notes);
  clang::CompilerInstance compiler;
  compiler.createDiagnostics(&errors, false);
  // A language version that Clang does not know is noted as an error, and its default is used.
  clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), pointers,
                                            compiler.getDiagnostics());
  compiler.createDiagnostics(&errors, false);
  compiler.getDiagnostics().setFatalsAsError(true);
  compiler.setVerboseOutputStream(llvm::nulls());
  compiler.createFileManager(FilesOf(program, system));
  compiler.ExecuteAction(action);
}

}  // namespace

ParseDiagnostics Preprocess(const v1::Program& program, const Lex& lex) {
  ParseDiagnostics notes;
  LexAction action(lex, notes);
  RunFrontEnd(program, PreprocessOnlyHeaders(), action, notes);
  return notes;
}

ParseDiagnostics Parse(const v1::Program& program, const Inspect& inspect,
                       const std::vector<std::string>& more_arguments) {
  ParseDiagnostics notes;
  InspectAction action(inspect, notes);
  RunFrontEnd(program, SystemHeaders(program.api()), action, notes, more_arguments);
  for (const ParseDiagnostics::Missing& missing : notes.missing) {
    if (!missing.angled || notes.errors.empty()) continue;
    absl::StrAppend(&notes.log, "note: <", Printable(missing.spelling),
                    "> was not found: if it is yours, give its folder with -I\n");
  }
  return notes;
}

}  // namespace encke::kernels
