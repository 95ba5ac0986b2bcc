// The man page and the shell's completion, made from the commands' own definitions.
#pragma once

#include <string>
#include <vector>

namespace encke::cli {

struct CommandFacts {
  struct Word {
    // --state for a flag, and empty for a positional word.
    std::string flag;
    // Of its value: DIR. Empty for a switch.
    std::string form;
    std::string help;
    bool common = false;
  };

  // As it is typed: encke buffer put.
  std::string path;
  std::string help;
  std::string footer;
  std::vector<Word> words;
  std::vector<std::string> subcommands;
};

// The program itself comes first.
std::string ManPage(const std::vector<CommandFacts>& commands);
std::string BashCompletion(const std::vector<CommandFacts>& commands);

}  // namespace encke::cli
