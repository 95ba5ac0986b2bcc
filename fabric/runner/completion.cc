#include "fabric/runner/completion.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "fabric/commands/registry.h"

namespace encke::fabric {
namespace {

std::string LastName(absl::string_view text) {
  text = absl::StripTrailingAsciiWhitespace(text);
  size_t start = text.size();
  while (start > 0 && (absl::ascii_isalnum(text[start - 1]) || text[start - 1] == '_')) --start;
  return std::string(text.substr(start));
}

// The command whose table is open at the end of the text, if any.
const Command* OpenCommand(const std::string& text) {
  int closed = 0;
  for (size_t at = text.size(); at-- > 0;) {
    closed += text[at] == '}' ? 1 : 0;
    if (text[at] != '{' || closed-- > 0) continue;
    const auto found =
        std::ranges::find(AllCommands(), LastName(text.substr(0, at)), &Command::name);
    return found == AllCommands().end() ? nullptr : &*found;
  }
  return nullptr;
}

std::vector<std::string> Candidates(const std::string& before, const std::string& word,
                                    std::vector<std::string> names) {
  const Command* command = OpenCommand(before);
  if (command == nullptr) return names;
  const std::vector<Parameter> parameters = Describe(*command).parameters;
  const size_t last = before.find_last_of("{,=");
  if (before[last] != '=') {
    names = {"expect=", "want="};
    for (const Parameter& parameter : parameters) names.push_back(parameter.name + "=");
    return names;
  }
  const auto set =
      std::ranges::find(parameters, LastName(before.substr(0, last)), &Parameter::name);
  const bool in_quotes = before.find_first_of("\"'", last) != std::string::npos;
  if (!in_quotes || set == parameters.end() || set->symbols == nullptr) return names;
  // A symbol may be shortened to a suffix, so offer it from the first part that starts with `word`.
  names.clear();
  for (const std::string& name : set->symbols->names()) {
    const size_t start = ("_" + name).find("_" + word);
    if (start != std::string::npos) names.push_back(name.substr(start));
  }
  return names;
}

}  // namespace

std::vector<std::string> Completions(const std::string& before, const std::string& word,
                                     const std::vector<std::string>& names) {
  std::vector<std::string> found = Candidates(before, word, names);
  std::erase_if(found, [&](const std::string& one) { return !absl::StartsWith(one, word); });
  std::ranges::sort(found);
  return found;
}

}  // namespace encke::fabric
