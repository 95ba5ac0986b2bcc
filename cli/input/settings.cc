#include "cli/input/settings.h"

#include <toml++/toml.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/process.h"
#include "base/units.h"

namespace encke::cli {
namespace {

absl::StatusOr<Words> SwitchValue(absl::string_view text) {
  bool on = false;
  if (!absl::SimpleAtob(text, &on)) return Invalid("must be true or false");
  return Words{on ? "true" : "false"};
}

absl::StatusOr<std::string> ScalarText(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return absl::StrCat(whole->get());
  if (!node.is_value()) return Invalid("takes one value there, not a list or a table");
  std::ostringstream text;
  node.visit([&](const auto& value) { text << value; });
  return text.str();
}

// The entries of a table become NAME=VALUE, which is how --label and --limit are written.
absl::StatusOr<Words> ValuesOf(const toml::node& node, FlagKind kind) {
  Words values;
  if (kind == FlagKind::kList && node.is_array()) {
    for (const toml::node& each : *node.as_array()) {
      ENCKE_ASSIGN(values.emplace_back(), ScalarText(each));
    }
  } else if (kind == FlagKind::kList && node.is_table()) {
    for (const auto& [name, each] : *node.as_table()) {
      ENCKE_ASSIGN(const std::string text, ScalarText(each));
      values.push_back(std::string(name.str()) + "=" + text);
    }
  } else {
    ENCKE_ASSIGN(values.emplace_back(), ScalarText(node));
  }
  return kind == FlagKind::kSwitch ? SwitchValue(values[0]) : values;
}

absl::StatusOr<Settings> ReadSettingsFile(const FlagKinds& kinds, const std::string& path) {
  ENCKE_ASSIGN(const std::string text, ReadFile(path, 1 * kMiB));
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return Invalid(path, ", line ", error.source().begin.line, ": ",
                   std::string(error.description()),
                   "; settings are TOML in UTF-8, as in name = \"lab2\"");
  }
  Settings settings;
  for (const auto& [key, node] : table) {
    const std::string written(key.str());
    const std::string origin = absl::StrCat(path, ", line ", key.source().begin.line);
    const std::string where = absl::StrCat(origin, ": ", written);
    const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(written), {{"_", "-"}});
    const auto kind = kinds.find(name);
    if (kind == kinds.end()) {
      return Invalid(where, " is no setting of this command; the keys are the flags of its --help");
    }
    const absl::StatusOr<Words> values = ValuesOf(node, kind->second);
    if (!values.ok()) return Invalid(where, " ", values.status().message());
    if (!settings.emplace(name, Setting{*values, origin}).second) {
      return Invalid(where, " is set twice");
    }
  }
  return settings;
}

// Expands a leading ~, also after an @, since no shell has seen the value.
void ExpandHome(std::string& value) {
  const char* home = std::getenv("HOME");
  const size_t at = value.starts_with('@') ? 1 : 0;
  if (home != nullptr && (value + "/").compare(at, 2, "~/") == 0) value.replace(at, 1, home);
}

}  // namespace

std::string VariableFor(const std::string& flag) {
  return "ENCKE_" + absl::StrReplaceAll(absl::AsciiStrToUpper(flag), {{"-", "_"}});
}

absl::StatusOr<Settings> ReadSettings(const FlagKinds& kinds, const OptionalText& file) {
  Settings settings;
  if (file) {
    ENCKE_ASSIGN(settings, ReadSettingsFile(kinds, *file));
  }
  for (const auto& [name, kind] : kinds) {
    const std::string value = GetEnv(VariableFor(name));
    if (value.empty()) continue;
    absl::StatusOr<Words> values = Words{value};
    if (kind == FlagKind::kSwitch) values = SwitchValue(value);
    if (!values.ok()) return Invalid(VariableFor(name), " ", values.status().message());
    if (kind == FlagKind::kList) *values = absl::StrSplit(value, ',', absl::SkipWhitespace());
    for (std::string& each : *values) absl::StripAsciiWhitespace(&each);
    settings[name] = {*std::move(values), VariableFor(name)};
  }
  for (auto& [name, setting] : settings) std::ranges::for_each(setting.values, ExpandHome);
  return settings;
}

}  // namespace encke::cli
