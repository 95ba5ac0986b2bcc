// What Tab offers at the prompt.
#pragma once

#include <string>
#include <vector>

namespace encke::fabric {

// The ends for `word`, which follows `before`: a command's parameters inside its braces, a
// parameter's symbols after its =, and otherwise `names`.
std::vector<std::string> Completions(const std::string& before, const std::string& word,
                                     const std::vector<std::string>& names);

}  // namespace encke::fabric
