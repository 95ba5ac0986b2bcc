// How commands are defined on CLI11, and what follows from their definitions.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/output/manual.h"

namespace encke::cli {

inline constexpr char kCommonSection[] = "Connection and output";

// A command, with the few kinds of flag that the program has.
class Syntax {
 public:
  Syntax(CLI::App& app, CommonFlags& common, Action& chosen)
      : app_(&app), common_(common), chosen_(chosen) {
    Section(kCommonSection);
    Value("--broker", "ADDRESS", common.brokers,
          "HOST:PORT or unix:PATH, between commas; or set ENCKE_BROKER");
    Value("--token", "TOKEN|@FILE", common.token, "From the pool's admin; or set ENCKE_TOKEN");
    Value("--as", "USER", common.as_user, "An admin acts as this user");
    Switch("--insecure", common.insecure, "Allow TCP without credentials");
    Switch("--tcp-only", common.tcp_only, "Move buffers over TCP even on one host");
    Switch("--no-rdma", common.no_rdma, "Neither use nor serve RDMA");
    Switch("--json", common.json, "Report in JSON");
    Section("Options");
  }

  // With no action, a group of further commands.
  Syntax Command(const std::string& name, const std::string& help, Action action = nullptr) {
    CLI::App& command = *app_->add_subcommand(name, help);
    command.group("Commands")->footer("");
    if (action != nullptr) command.callback([&chosen = chosen_, action] { chosen = action; });
    return {command, common_, chosen_};
  }

  void Section(const std::string& title) { section_ = title; }
  // For a command that calls no broker.
  void HideCommonFlags(bool reports) {
    for (CLI::Option* option : app_->get_options()) {
      const bool stays =
          option->get_group() != kCommonSection || (reports && option->check_lname("json"));
      if (!stays) option->group("");
    }
  }
  void Footer(const std::string& text) { app_->footer(text); }

  CLI::Option* Switch(const std::string& name, bool& target, const std::string& help) {
    return app_->add_flag(name, target, help)->group(section_);
  }

  // `Text` is std::string or OptionalText.
  template <typename Text>
  CLI::Option* Value(const std::string& name, const std::string& form, Text& target,
                     const std::string& help) {
    const auto store = [&target](const CLI::results_t& values) {
      target = values.front();
      return true;
    };
    return app_->add_option(name, CLI::callback_t(store), help)->type_name(form)->group(section_);
  }

  // A flag that may be repeated, with one value each time; or any number of positional words.
  CLI::Option* Values(const std::string& name, const std::string& form, Words& target,
                      const std::string& help) {
    return app_->add_option(name, target, help)
        ->type_name(form)
        ->allow_extra_args(name.front() != '-')
        ->group(section_);
  }

 private:
  CLI::App* app_;
  CommonFlags& common_;
  Action& chosen_;
  std::string section_;
};

// The innermost command that was named, as it is typed: encke tuples rd.
std::string CommandPath(const CLI::App& app);

// After parsing. If a daemon was named, the flags that it was not given take their settings.
absl::Status ApplySettings(CLI::App& program, DaemonFlags& flags);

// The program and all its commands, in order.
std::vector<CommandFacts> DescribeCommands(const CLI::App& program);

}  // namespace encke::cli
