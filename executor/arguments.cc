#include "executor/arguments.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace encke::executor {

std::optional<Arguments> Arguments::Parse(std::span<char*> words) {
  Arguments arguments;
  const absl::string_view verb = words.size() > 1 ? words[1] : "";
  if (verb == "serve" && words.size() >= 4) {
    arguments.device_key = words[2];
    arguments.cache = std::filesystem::absolute(words[3]);
  } else if (verb != "discover") {
    return std::nullopt;
  }
  for (absl::string_view word : words.subspan(arguments.device_key ? 4 : 2)) {
    if (word == "--sandbox") {
      arguments.sandbox.emplace();
    } else if (absl::ConsumePrefix(&word, "--known=")) {
      arguments.known.emplace(word);
    } else if (arguments.sandbox && absl::ConsumePrefix(&word, "--read=")) {
      arguments.sandbox->readable.emplace_back(word);
    } else if (arguments.sandbox && absl::ConsumePrefix(&word, "--write=")) {
      arguments.sandbox->writable.emplace_back(word);
    } else if (!absl::ConsumePrefix(&word, "--build-memory=") ||
               !absl::SimpleAtoi(word, &arguments.build_memory_bytes)) {
      return std::nullopt;
    }
  }
  return arguments;
}

}  // namespace encke::executor
