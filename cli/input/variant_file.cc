#include "cli/input/variant_file.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/units.h"
#include "cli/output/json.h"

namespace encke::cli {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxVariantBytes = 1 * kMiB;
constexpr int kMaxVariantDepth = 8;

// A list becomes 16,16.
absl::StatusOr<std::string> AsText(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_primitive()) return value.dump();
  Words parts;
  for (const Json& part : value) {
    if (!value.is_array() || !(part.is_number() || part.is_string())) {
      return Invalid("give text, a number, or a list of those, and not ",
                     value.is_array() ? "a list with " : "an ",
                     value.is_array() ? part.type_name() : "object", value.is_array() ? "s" : "");
    }
    parts.push_back(part.is_string() ? part.get<std::string>() : part.dump());
  }
  return absl::StrJoin(parts, ",");
}

// Many programs write every number as a real, so 16.0 is taken for 16.
absl::StatusOr<std::string> AsSizes(const Json& value) {
  ENCKE_ASSIGN(const std::string text, AsText(value));
  Words parts = absl::StrSplit(text, ',');
  for (std::string& part : parts) {
    part = std::string(absl::StripSuffix(absl::StripAsciiWhitespace(part), ".0"));
  }
  return absl::StrJoin(parts, ",");
}

// Accepts one value, a list of values, or an object whose members become NAME=VALUE.
absl::StatusOr<Words> AsWords(const Json& value, bool by_position = false) {
  Words words;
  for (const auto& [key, item] : value.items()) {
    ENCKE_ASSIGN(const std::string text, AsText(item));
    const bool named = value.is_object() || (by_position && value.is_array());
    words.push_back(named ? absl::StrCat(key, "=", text) : text);
  }
  return words;
}

absl::StatusOr<Json> ParseObject(const std::string& text) {
  bool too_deep = false;
  const auto watch = [&](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    too_deep |= depth > kMaxVariantDepth;
    return !too_deep;
  };
  try {
    Json document = Json::parse(text, watch, true, /*ignore_comments=*/true);
    if (document.is_object() && !too_deep) return document;
    return Invalid(R"(it must hold one object, such as {"source": "fast.cu"})");
  } catch (const Json::exception& error) {
    const absl::string_view what = error.what();
    return Invalid("it is not JSON: ", what.substr(what.find(' ') + 1));
  }
}

absl::Status SetMember(const std::string& key, const Json& value, VariantFile& variant) {
  RequestFlags& flags = variant.flags;
  const std::map<std::string, std::string*> texts = {
      {"name", &variant.name}, {"source", &flags.source}, {"binary", &flags.binary},
      {"board", &flags.board}, {"kernel", &flags.kernel}, {"api", &flags.api}};
  const std::map<std::string, OptionalText*> sizes = {
      {"global", &flags.global}, {"local", &flags.local},   {"grid", &flags.grid},
      {"block", &flags.block},   {"offset", &flags.offset}, {"shared", &flags.shared}};
  const std::map<std::string, Words*> lists = {
      {"defines", &flags.defines},   {"include_dirs", &flags.include_dirs},
      {"includes", &flags.includes}, {"build_options", &flags.build_options},
      {"args", &flags.arguments},    {"symbols", &flags.symbols},
      {"require", &flags.require}};
  if (texts.contains(key)) {
    ENCKE_ASSIGN(*texts.at(key), AsText(value));
  } else if (sizes.contains(key)) {
    ENCKE_ASSIGN(*sizes.at(key), AsSizes(value));
  } else if (lists.contains(key)) {
    ENCKE_ASSIGN(*lists.at(key), AsWords(value, key == "args"));
  } else {
    const auto name = [](std::string* out, const auto& entry) { out->append(entry.first); };
    return Invalid("a variant has only ", absl::StrJoin(texts, ", ", name), ", ",
                   absl::StrJoin(sizes, ", ", name), ", ", absl::StrJoin(lists, ", ", name));
  }
  return absl::OkStatus();
}

// Resolves relative paths, and turns a value that names one of the job's `arguments` into
// same:NAME.
void Resolve(const fs::path& folder, const Words& arguments, RequestFlags& flags) {
  const auto locate = [&](std::string& path) {
    if (!path.empty()) path = folder / path;
  };
  locate(flags.source);
  locate(flags.binary);
  std::ranges::for_each(flags.include_dirs, locate);
  std::ranges::for_each(flags.includes, locate);
  for (Words* words : {&flags.arguments, &flags.symbols}) {
    for (std::string& word : *words) {
      const size_t at = word.find('=') + 1;
      const std::string value = word.substr(at);
      if (value.starts_with('@')) word.replace(at + 1, word.size(), folder / value.substr(1));
      if (std::ranges::count(arguments, value) > 0) word.insert(at, "same:");
    }
  }
}

// A variant with no source of its own uses the job's, and adds its build settings to the job's.
void InheritSource(const RequestFlags& job, RequestFlags& flags) {
  flags.source = job.source;
  flags.binary = job.binary;
  if (flags.api.empty()) flags.api = job.api;
  if (flags.board.empty()) flags.board = job.board;
  if (flags.kernel.empty()) flags.kernel = job.kernel;
  const auto macro = [](const std::string& define) { return define.substr(0, define.find('=')); };
  Words defines = job.defines;
  std::erase_if(defines, [&](const std::string& define) {
    return std::ranges::count(flags.defines, macro(define), macro) > 0;
  });
  const auto prepend = [](const Words& first, Words& words) {
    words.insert(words.begin(), first.begin(), first.end());
  };
  prepend(defines, flags.defines);
  prepend(job.include_dirs, flags.include_dirs);
  prepend(job.includes, flags.includes);
  prepend(job.build_options, flags.build_options);
}

}  // namespace

absl::StatusOr<VariantFile> VariantFile::Read(const fs::path& path, const RequestFlags& job,
                                              const Words& arguments) {
  ENCKE_ASSIGN(const std::string text, ReadFile(path, kMaxVariantBytes));
  ENCKE_ASSIGN(const Json document, ParseObject(text));
  VariantFile variant{.name = path.stem()};
  for (const auto& [key, value] : document.items()) {
    if (value.is_null()) continue;
    const std::string plain = absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"-", "_"}});
    ENCKE_TRY(Annotate(SetMember(plain, value, variant), "\"", key, "\""));
  }
  RequestFlags& flags = variant.flags;
  Resolve(path.parent_path(), arguments, flags);
  if (flags.source.empty() && flags.binary.empty()) InheritSource(job, flags);
  flags.order = job.order;
  return variant;
}

}  // namespace encke::cli
