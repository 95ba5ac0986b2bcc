#include "fabric/core/options.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/process.h"
#include "base/status.h"
#include "base/units.h"
#include "transport/rails/sockets.h"

namespace encke::fabric {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxScriptBytes = 16 * kMiB;

std::pair<std::string, std::string> SplitAtEquals(const std::string& argument) {
  return absl::StrSplit(argument, absl::MaxSplits('=', 1));
}

absl::Status SetTimeout(const std::string& flag, const std::string& text, absl::Duration& timeout) {
  const absl::StatusOr<absl::Duration> parsed = ParseDuration(text);
  ENCKE_TRY(Annotate(parsed.status(), "--", flag));
  timeout = *parsed;
  return timeout > absl::ZeroDuration() ? absl::OkStatus()
                                        : Invalid("--", flag, " must be more than 0");
}

absl::StatusOr<std::vector<fs::path>> FilesOf(const std::string& name) {
  std::error_code error;
  for (const fs::path& path :
       {fs::path(name), ShippedScripts() / name, ShippedScripts() / "suite" / (name + ".lua")}) {
    if (name.empty() || !fs::exists(path, error)) continue;
    if (!fs::is_directory(path, error)) return std::vector{path};
    std::vector<fs::path> files;
    for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
      if (absl::EqualsIgnoreCase(entry.path().extension().string(), ".lua")) {
        files.push_back(entry.path());
      }
    }
    std::ranges::sort(files);
    // A folder that only shares a shipped script's name does not hide it.
    if (!files.empty()) return files;
  }
  return absl::NotFoundError(absl::StrCat(
      "'", name,
      "' is no Lua file, no folder of them, and none of suite, verbs, cm, dapl, stream"));
}

}  // namespace

absl::StatusOr<Options> ParseOptions(std::span<char*> arguments) {
  if (arguments.empty()) return Invalid("this program is started by `encke fabric`");
  Options options;
  options.shell = std::string(arguments[0]) == "shell";
  const std::map<std::string, std::string*> texts = {{"listen", &options.listen},
                                                     {"connect", &options.connect},
                                                     {"address", &options.address},
                                                     {"junit", &options.junit}};
  for (const char* argument : arguments.subspan(1)) {
    const auto [flag, value] = SplitAtEquals(argument);
    if (const auto text = texts.find(flag); text != texts.end()) {
      if (value.empty()) return Invalid("--", flag, " needs a value");
      *text->second = value;
    }
    if (flag == "script") options.scripts.push_back(value);
    if (flag == "only") options.only.push_back(value);
    if (flag == "set") options.settings.insert(SplitAtEquals(value));
    if (flag == "timeout") ENCKE_TRY(SetTimeout(flag, value, options.timeout));
    if (flag == "case-timeout") ENCKE_TRY(SetTimeout(flag, value, options.case_timeout));
    options.both |= flag == "both";
    options.strict |= flag == "strict";
    options.list |= flag == "list";
    options.json |= flag == "json";
  }
  // --list needs a peer too, because a script may read its role before it defines its cases.
  options.both |= options.list && options.listen.empty() && options.connect.empty();
  if (!options.address.empty()) {
    const auto found = transport::Resolve(options.address, 0);
    ENCKE_TRY(Annotate(found.status(), "--address"));
    options.address = found->front().host();
  }
  return options;
}

// This program is in libexec/encke, a folder deeper than `encke`.
fs::path ShippedScripts() { return InstallPrefix().parent_path() / "share" / "encke" / "fabric"; }

absl::StatusOr<std::vector<Script>> ReadScripts(const std::vector<std::string>& names) {
  std::vector<Script> scripts;
  for (const std::string& name : names) {
    ENCKE_ASSIGN(const std::vector<fs::path> files, FilesOf(name));
    for (const fs::path& file : files) {
      ENCKE_ASSIGN(const std::string saved, ReadFile(file, kMaxScriptBytes));
      std::string source(absl::StripPrefix(saved, "\xEF\xBB\xBF"));
      if (source.find('\0') != std::string::npos) {
        return Invalid(file.string(),
                       " is not UTF-8 text; if it is UTF-16, save it again as UTF-8");
      }
      // Comment out a shebang line, which the standalone `lua` program also ignores.
      if (source.starts_with("#!")) source.insert(0, "--");
      scripts.push_back({file.stem(), file, std::move(source)});
    }
  }
  return scripts;
}

}  // namespace encke::fabric
