// Runs Clang's front end on a program, in memory.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "clang/AST/ASTContext.h"
#include "clang/Lex/Preprocessor.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

struct ParseDiagnostics {
  struct Missing {
    // The program file that has the directive, and the offsets there of its # and its operand.
    std::string file;
    size_t hash_offset;
    size_t offset;
    std::string spelling;
    bool angled;
  };
  // The first errors, as a compiler prints them.
  std::string log;
  // Likewise the first warnings, which only a target other than KERNEL gets.
  std::string warnings;
  // The location of every error. A missing header in quotes counts as an error.
  std::vector<clang::SourceLocation> errors;
  std::vector<Missing> missing;
  // The user's text that conditionals left out.
  std::string skipped;
};

// Calls `inspect` with whatever tree Clang could build. Locations are valid only during that call.
ParseDiagnostics Parse(
    const v1::Program& program,
    const std::function<void(clang::ASTContext&, const ParseDiagnostics&)>& inspect,
    const std::vector<std::string>& more_arguments = {});

// Preprocesses CUDA without system headers. `lex` must enter the main file and consume the tokens.
ParseDiagnostics Preprocess(const v1::Program& program,
                            const std::function<void(clang::Preprocessor&)>& lex);

}  // namespace encke::kernels
