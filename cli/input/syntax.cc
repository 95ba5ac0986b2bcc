#include "cli/input/syntax.h"

#include <cstdlib>

#include "base/status.h"
#include "cli/input/settings.h"

namespace encke::cli {
namespace {

FlagForm FormOf(const CLI::Option& option) {
  if (option.get_expected_max() == 0) return FlagForm::kSwitch;
  return option.get_expected_max() > 1 ? FlagForm::kList : FlagForm::kValue;
}

void AddFacts(const CLI::App& command, const std::string& path, std::vector<CommandFacts>& all) {
  CommandFacts facts{
      .path = path, .help = command.get_description(), .footer = command.get_footer()};
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    facts.words.push_back(
        {.flag = option->nonpositional() ? option->get_name() : "",
         .form = FormOf(*option) == FlagForm::kSwitch ? "" : option->get_type_name(),
         .help = option->get_description(),
         .common = option->get_group() == kCommonSection || option == command.get_help_ptr()});
  }
  const std::vector<const CLI::App*> inner = command.get_subcommands({});
  for (const CLI::App* each : inner) facts.subcommands.push_back(each->get_name());
  all.push_back(std::move(facts));
  for (const CLI::App* each : inner) AddFacts(*each, path + " " + each->get_name(), all);
}

}  // namespace

std::string CommandPath(const CLI::App& app) {
  const std::vector<CLI::App*> inner = app.get_subcommands();
  return inner.empty() ? app.get_name() : app.get_name() + " " + CommandPath(*inner.front());
}

absl::Status ApplySettings(CLI::App& program, DaemonFlags& flags) {
  const std::vector<CLI::App*> named = program.get_subcommands();
  if (named.empty() || named[0]->get_option_no_throw("--config") == nullptr) {
    return absl::OkStatus();
  }
  CLI::App& daemon = *named[0];
  FlagForms forms;
  for (const CLI::Option* option : daemon.get_options()) {
    forms[option->get_lnames().front()] = FormOf(*option);
  }
  for (const char* name : {"help", "config", "json", "as"}) forms.erase(name);
  const char* file = std::getenv(VariableFor("config").c_str());
  if (!flags.config && file != nullptr && *file != '\0') flags.config = file;
  ENCKE_ASSIGN(const Settings settings, ReadSettings(forms, flags.config));
  for (const auto& [name, setting] : settings) {
    const auto& [values, origin] = setting;
    CLI::Option& option = *daemon.get_option("--" + name);
    // The common flags may also come before the command's name.
    const CLI::Option* earlier = program.get_option_no_throw("--" + name);
    if (values.empty() || !option.empty() || (earlier != nullptr && !earlier->empty())) continue;
    for (const std::string& value : values) option.add_result(value);
    option.run_callback();
    flags.origins["--" + name] = origin;
  }
  return absl::OkStatus();
}

std::vector<CommandFacts> DescribeCommands(const CLI::App& program) {
  std::vector<CommandFacts> all;
  AddFacts(program, program.get_name(), all);
  return all;
}

}  // namespace encke::cli
