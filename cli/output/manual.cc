#include "cli/output/manual.h"

#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace encke::cli {
namespace {

constexpr char kManPageEnd[] = R"(.SH ENVIRONMENT
.TP
.BR ENCKE_BROKER ", " ENCKE_TOKEN
As \-\-broker and \-\-token.
.PP
For up, broker and worker, every flag has such a variable.
A flag comes before its variable, and that before the file of \-\-config.
.SH FILES
.TP
.I /usr/share/doc/encke/docs
The whole manual.
)";

constexpr char kCompletionEnd[] = R"sh(  esac
}

_encke() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local path=encke word commands flags valued choices
  _encke_describe "$path"
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ " $commands " == *" $word "* ]] && path+=" $word" && _encke_describe "$path"
  done
  if [[ " $valued " == *" $previous "* ]]; then
    [[ " $choices " == *" $previous="* ]] || return 0
    word=${choices#*"$previous"=}
    word=${word%% *}
    word=${word//|/ }
  elif [[ $current == -* ]]; then
    word=$flags
  else
    word=$commands
  fi
  # With no match, the shell offers files.
  # shellcheck disable=SC2207 # No word has a space, and zsh has no mapfile.
  COMPREPLY=($(compgen -W "$word" -- "$current"))
}

complete -o default -F _encke encke
)sh";

// The first escape keeps a line that starts with a dot or an apostrophe from being a request.
std::string Roff(const std::string& text) {
  return "\\&" +
         absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"\n", "\n\\&"}});
}

std::string WordsInRoff(const CommandFacts& command, bool common) {
  std::string text;
  for (const CommandFacts::Word& word : command.words) {
    if (word.common != common) continue;
    absl::StrAppend(&text, ".TP\n\\fB", Roff(word.flag), "\\fR", word.flag.empty() ? "" : " ",
                    "\\fI", Roff(word.form), "\\fR\n", Roff(word.help), "\n");
  }
  return text;
}

}  // namespace

std::string ManPage(const std::vector<CommandFacts>& commands) {
  const CommandFacts& program = commands.front();
  std::string page = absl::StrCat(
      ".TH ENCKE 1 \"\" \"encke " ENCKE_VERSION "\"\n", ".SH NAME\nencke \\- ",
      "run OpenCL and CUDA kernels on a pool of devices\n.SH SYNOPSIS\n",
      ".B encke\n.I COMMAND\n.RI [ OPTION ]...\n.SH DESCRIPTION\n", Roff(program.help), "\n.PP\n",
      Roff(program.footer), "\n.SH OPTIONS\n", WordsInRoff(program, true), ".SH COMMANDS\n");
  for (const CommandFacts& command : std::span(commands).subspan(1)) {
    absl::StrAppend(&page, ".SS ", Roff(command.path), "\n", Roff(command.help), ".\n",
                    WordsInRoff(command, false));
    if (!command.footer.empty())
      absl::StrAppend(&page, ".PP\n.EX\n", Roff(command.footer), "\n.EE\n");
  }
  return page + kManPageEnd;
}

std::string BashCompletion(const std::vector<CommandFacts>& commands) {
  std::string script =
      "# shellcheck shell=bash\n# From `encke manual bash`.\n\n_encke_describe() {\n  case $1 in\n";
  for (const CommandFacts& command : commands) {
    std::vector<std::string> flags, valued, choices;
    for (const CommandFacts::Word& word : command.words) {
      if (word.flag.empty()) continue;
      flags.push_back(word.flag);
      if (!word.form.empty()) valued.push_back(word.flag);
      if (absl::StrContains(word.form, '|') && word.form.find_first_of("@[") == std::string::npos) {
        choices.push_back(word.flag + "=" + word.form);
      }
    }
    absl::StrAppend(&script, "    '", command.path, "') commands='",
                    absl::StrJoin(command.subcommands, " "), "' flags='", absl::StrJoin(flags, " "),
                    "' valued='", absl::StrJoin(valued, " "), "' choices='",
                    absl::StrJoin(choices, " "), "' ;;\n");
  }
  return script + kCompletionEnd;
}

}  // namespace encke::cli
