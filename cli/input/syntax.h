// How a command declares its name, flags and help to CLI11.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/input/command_line.h"
#include "cli/output/manual.h"

namespace encke::cli {

// Declares the flags and sub-commands of one command, or of the program itself. A name that does
// not start with a dash is a positional argument. `placeholder` stands for the value in the help.
class Syntax {
 public:
  Syntax(CLI::App& app, Invocation& invocation) : app_(app), invocation_(invocation) {
    CommonFlags& flags = invocation.common;
    Section(kCommonSection);
    Value("--broker", "ADDRESS", flags.brokers,
          "HOST:PORT or unix:PATH, between commas; or set ENCKE_BROKER");
    Value("--token", "TOKEN|@FILE", flags.token, "From the pool's admin; or set ENCKE_TOKEN");
    Value("--as", "USER", flags.as_user, "An admin acts as this user");
    Switch("--insecure", flags.insecure, "Allow TCP without credentials");
    Switch("--tcp-only", flags.tcp_only, "Move buffers over TCP even on one host");
    Switch("--no-rdma", flags.no_rdma, "Neither use nor serve RDMA");
    Switch("--json", flags.json, "Report in JSON");
    Section("Options");
  }

  const CLI::App& app() const { return app_; }
  CommonFlags& common() { return invocation_.common; }

  // Makes a struct for the parser to fill in, which lives as long as the invocation.
  template <typename Flags>
  Flags& NewFlags() {
    return *static_cast<Flags*>(invocation_.storage.emplace_back(std::make_shared<Flags>()).get());
  }

  // Adds a sub-command that only holds further sub-commands.
  Syntax Group(const std::string& name, const std::string& help) {
    return {*app_.add_subcommand(name, help)->group("Commands")->footer(""), invocation_};
  }

  // Adds a sub-command whose action is `run(common, arguments...)`. The arguments are kept by
  // reference, so they must last as long as the invocation, as those from NewFlags do.
  template <typename Run, typename... Arguments>
  Syntax Command(const std::string& name, const std::string& help, Run run,
                 Arguments&... arguments) {
    const std::function<Outcome()> action = [run, &flags = common(), &arguments...] {
      return run(flags, arguments...);
    };
    Syntax command = Group(name, help);
    command.app_.callback([&chosen = invocation_.action, action] { chosen = action; });
    return command;
  }

  CLI::Option* Switch(const std::string& name, bool& target, const std::string& help) {
    return app_.add_flag(name, target, help)->group(section_);
  }

  // `Text` is std::string or OptionalText. The command converts the text itself: see flag_values.h.
  template <typename Text>
  CLI::Option* Value(const std::string& name, const std::string& placeholder, Text& target,
                     const std::string& help) {
    const CLI::callback_t store = [&target](const CLI::results_t& values) {
      target = values.front();
      return true;
    };
    return app_.add_option(name, store, help)->type_name(placeholder)->group(section_);
  }

  // A flag that may be repeated, with one value each time; or any number of positional arguments.
  CLI::Option* Values(const std::string& name, const std::string& placeholder, Words& target,
                      const std::string& help) {
    CLI::Option* option = app_.add_option(name, target, help);
    return option->type_name(placeholder)->allow_extra_args(name.front() != '-')->group(section_);
  }

  // The words from the first positional argument on are then all positional.
  void EndFlagsAtFirstPositional() { app_.positionals_at_end(); }

  // In the help, the flags that are declared from now on come under this title.
  void Section(const std::string& title) { section_ = title; }
  void Footer(const std::string& text) { app_.footer(text); }

  // Leaves the common flags out of the help, for a command that calls no broker.
  void HideCommonFlags(bool keep_json) {
    for (CLI::Option* option : app_.get_options()) {
      if (keep_json && option->check_lname("json")) continue;
      if (option->get_group() == kCommonSection) option->group("");
    }
  }

 private:
  CLI::App& app_;
  Invocation& invocation_;
  std::string section_;
};

}  // namespace encke::cli
