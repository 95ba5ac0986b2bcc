// Tab completion at the prompt.
#pragma once

#include <string>
#include <vector>

namespace encke::fabric {

// Returns the completions of `word`, which follows the text `before`: inside a command's braces its
// parameters, in quotes after a parameter's = its symbols, and otherwise `names`.
std::vector<std::string> Completions(const std::string& before, const std::string& word,
                                     const std::vector<std::string>& names);

}  // namespace encke::fabric
