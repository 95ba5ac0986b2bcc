#include "cli/input/command_line.h"

#include <algorithm>
#include <span>
#include <sstream>

#include "absl/strings/str_join.h"
#include "base/process.h"
#include "cli/input/settings.h"
#include "cli/input/syntax.h"

namespace encke::cli {
namespace {

constexpr char kFooter[] =
    "Exit status: 0 done, 1 the job or check failed, 2 the request is wrong, 3 no broker answered.";

FlagKind KindOf(const CLI::Option& option) {
  if (option.get_expected_max() == 0) return FlagKind::kSwitch;
  return option.get_expected_max() > 1 ? FlagKind::kList : FlagKind::kValue;
}

// The innermost command that was named, as it is typed: encke tuples rd.
std::string CommandPath(const CLI::App& app) {
  const std::vector<CLI::App*> inner = app.get_subcommands();
  return inner.empty() ? app.get_name() : app.get_name() + " " + CommandPath(*inner.front());
}

void SetOption(CLI::Option& option, const Words& values) {
  for (const std::string& value : values) option.add_result(value);
  option.run_callback();
}

// If the command is a daemon, which is known by its --config, the flags that were not typed take
// their values from the environment and the settings file.
absl::Status ApplySettings(CLI::App& program, Invocation& invocation) {
  CLI::App& daemon = *program.get_subcommands().front();
  CLI::Option* config = daemon.get_option_no_throw("--config");
  if (config == nullptr) return absl::OkStatus();
  FlagKinds kinds;
  for (const CLI::Option* option : daemon.get_options()) {
    kinds[option->get_lnames().front()] = KindOf(*option);
  }
  for (const char* name : {"help", "config", "json", "as"}) kinds.erase(name);
  const std::string from_variable = GetEnv(VariableFor("config"));
  if (config->empty() && !from_variable.empty()) SetOption(*config, {from_variable});
  const OptionalText file = config->empty() ? OptionalText() : config->results().front();
  ENCKE_ASSIGN(const Settings settings, ReadSettings(kinds, file));
  for (const auto& [name, setting] : settings) {
    const auto& [values, origin] = setting;
    CLI::Option& option = *daemon.get_option("--" + name);
    // The common flags may also come before the command's name.
    const CLI::Option* earlier = program.get_option_no_throw("--" + name);
    if (values.empty() || !option.empty() || (earlier != nullptr && !earlier->empty())) continue;
    SetOption(option, values);
    invocation.origins["--" + name] = origin;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseCommandLine(int argc, const char* const* argv, void (*add_commands)(Syntax&),
                              Invocation& invocation) {
  const auto parser = std::make_shared<CLI::App>(
      "Runs OpenCL and CUDA kernels on the device that will finish them first.", "encke");
  invocation.storage.push_back(parser);
  CLI::App& app = *parser;
  app.set_version_flag("--version", "encke " ENCKE_VERSION);
  app.get_formatter()->column_width(32);
  app.require_subcommand(0, 1);
  app.footer(kFooter);
  Syntax program(app, invocation);
  add_commands(program);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    invocation.action = [help = text.str()] { return PrintResult(help); };
    return absl::OkStatus();
  } catch (const CLI::ParseError& error) {
    invocation.common.json = std::ranges::count(std::span(argv, argc), std::string("--json")) > 0;
    // CLI11 lists unexpected words in reverse.
    const std::string cause =
        dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr
            ? absl::StrCat("'", absl::StrJoin(app.remaining(true), " "), "' was not expected")
            : error.what();
    return Invalid(cause, "; see `", CommandPath(app), " --help`");
  }
  if (!invocation.action) return Invalid("name a command; see `", CommandPath(app), " --help`");
  return ApplySettings(app, invocation);
}

}  // namespace encke::cli
