#include "cli/output/manual.h"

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

// The \& at the start of each line keeps roff from taking a dot or an apostrophe for a request.
std::string Roff(const std::string& text) {
  return "\\&" +
         absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"\n", "\n\\&"}});
}

// The flags and positional arguments that the help shows.
std::vector<const CLI::Option*> VisibleOptions(const CLI::App& command) {
  return command.get_options([](const CLI::Option* one) { return !one->get_group().empty(); });
}

// What stands for an option's value, such as DIR. It is empty for a switch.
std::string Placeholder(const CLI::Option& option) {
  return option.get_expected_max() == 0 ? "" : option.get_type_name();
}

std::string OptionsInRoff(const CLI::App& command, bool common) {
  std::string text;
  for (const CLI::Option* option : VisibleOptions(command)) {
    if ((option->get_group() == kCommonSection || option == command.get_help_ptr()) != common)
      continue;
    const std::string flag = option->nonpositional() ? option->get_name() : "";
    absl::StrAppend(&text, ".TP\n\\fB", Roff(flag), "\\fR", flag.empty() ? "" : " ", "\\fI",
                    Roff(Placeholder(*option)), "\\fR\n", Roff(option->get_description()), "\n");
  }
  return text;
}

// A section for each command below `parent`. `parent_path` is as it is typed: encke buffer.
std::string CommandsInRoff(const CLI::App& parent, const std::string& parent_path) {
  std::string text;
  for (const CLI::App* command : parent.get_subcommands({})) {
    const std::string path = absl::StrCat(parent_path, " ", command->get_name());
    absl::StrAppend(&text, ".SS ", Roff(path), "\n", Roff(command->get_description()), ".\n",
                    OptionsInRoff(*command, /*common=*/false));
    const std::string footer = command->get_footer();
    if (!footer.empty()) absl::StrAppend(&text, ".PP\n.EX\n", Roff(footer), "\n.EE\n");
    text += CommandsInRoff(*command, path);
  }
  return text;
}

// The branches of the script's `case` for this command and all those below it.
std::string CompletionCases(const CLI::App& command, const std::string& path) {
  std::vector<std::string> subcommands, flags, valued, choices;
  for (const CLI::Option* option : VisibleOptions(command)) {
    if (!option->nonpositional()) continue;
    flags.push_back(option->get_name());
    const std::string value = Placeholder(*option);
    if (!value.empty()) valued.push_back(flags.back());
    if (absl::StrContains(value, '|') && value.find_first_of("@[") == std::string::npos) {
      choices.push_back(absl::StrCat(flags.back(), "=", value));
    }
  }
  std::string below;
  for (const CLI::App* inner : command.get_subcommands({})) {
    subcommands.push_back(inner->get_name());
    below += CompletionCases(*inner, absl::StrCat(path, " ", inner->get_name()));
  }
  return absl::StrCat("    '", path, "') commands='", absl::StrJoin(subcommands, " "), "' flags='",
                      absl::StrJoin(flags, " "), "' valued='", absl::StrJoin(valued, " "),
                      "' choices='", absl::StrJoin(choices, " "), "' ;;\n", below);
}

}  // namespace

std::string ManPage(const CLI::App& program) {
  return absl::StrCat(".TH ENCKE 1 \"\" \"encke " ENCKE_VERSION "\"\n", ".SH NAME\nencke \\- ",
                      "run OpenCL and CUDA kernels on a pool of devices\n.SH SYNOPSIS\n",
                      ".B encke\n.I COMMAND\n.RI [ OPTION ]...\n.SH DESCRIPTION\n",
                      Roff(program.get_description()), "\n.PP\n", Roff(program.get_footer()),
                      "\n.SH OPTIONS\n", OptionsInRoff(program, /*common=*/true), ".SH COMMANDS\n",
                      CommandsInRoff(program, program.get_name()), kManPageEnd);
}

std::string BashCompletion(const CLI::App& program) {
  return "# shellcheck shell=bash\n# From `encke manual bash`.\n\n_encke_describe() {\n  case $1 "
         "in\n" +
         CompletionCases(program, program.get_name()) + kCompletionEnd;
}

}  // namespace encke::cli
