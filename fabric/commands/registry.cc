#include "fabric/commands/registry.h"

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/status.h"

namespace encke::fabric {
namespace {

constexpr char kGeneralHelp[] = R"(
Call one as NAME{parameter=value, ...}, or at the prompt as NAME for all its defaults. Each takes:
  expect   The return code, a list of them, "failure" or "any". By default, success
  want     Fields of the result, as in want={status="REM_ACCESS_ERR"}
`help NAME` gives its parameters. The prompt prints its result, and so the fields for `want`.

The rest is Lua, with these:
)";

constexpr std::pair<const char*, const char*> kFunctions[] = {
    {"case(name, [sweep,] f)", "Define a case, or one for each point of {size = {1, 2}, ...}"},
    {"before_case(f)", "Call f(name) before each"},
    {"sweep{size = {1, 2}, ...}", "The same points, for a loop"},
    {"barrier([label])", "Wait for the peer"},
    {"exchange(value, [label])", "The same, and give its value"},
    {"check(what, actual, [wanted])", "Fail unless they are equal, or actual is true"},
    {"skip(why)", "End the case"},
    {"departure{call, actual, why}", "Make that failure of this case a known one"},
    {"now()", "Seconds"},
    {"timed(f, ...)", "Those that f takes, and its results"},
    {"record(name, value, [unit])", "Put a figure in the report"},
    {"role", "Of two peers, server or client"},
    {"settings", "What --set has set"},
    {"NULL, KiB, MiB", "Constants"},
    {"verbs_link, dapl_link", "For require: their open(), connect() and share(length)"}};

std::string Wrapped(const std::vector<std::string>& words, const std::string& indent) {
  constexpr size_t kColumns = 100;
  std::string text;
  size_t column = kColumns;
  for (const std::string& word : words) {
    const bool fits = column + word.size() < kColumns;
    column = (fits ? column + 1 : indent.size()) + word.size();
    absl::StrAppend(&text, fits ? " " : "\n" + indent, word);
  }
  return text;
}

std::string HelpOn(const Command& command) {
  std::string text = absl::StrCat(command.name, ": ", command.summary, "\n");
  const Description description = Describe(command);
  for (const Parameter& parameter : description.parameters) {
    absl::StrAppendFormat(
        &text, "  %-26s%s%s\n", parameter.name, parameter.fallback,
        parameter.symbols != nullptr ? Wrapped(parameter.symbols->names(), "      ") : "");
  }
  for (const Parameter& field : description.result_fields) {
    absl::StrAppend(&text, "  want.", field.name, Wrapped(field.symbols->names(), "      "), "\n");
  }
  return text;
}

}  // namespace

const Commands& AllCommands() {
  static const Commands& all = *[] {
    auto* commands = new Commands;
    for (const Commands& group : {MemoryCommands(), VerbsDeviceCommands(), VerbsQueueCommands(),
                                  VerbsWorkCommands(), CmCommands(),
#ifdef ENCKE_HAS_DAPL
                                  DatResourceCommands(), DatEndpointCommands(), DatEventCommands()
#endif
         }) {
      commands->insert(commands->end(), group.begin(), group.end());
    }
    return commands;
  }();
  return all;
}

Description Describe(const Command& command) {
  Environment empty;
  const Json nothing = Json::object();
  Call call(empty, nothing, nullptr);
  command.run(call);
  return {call.parameters(), call.result_fields()};
}

absl::StatusOr<std::string> Help(const std::string& topic) {
  std::string list;
  for (const Command& command : AllCommands()) {
    if (command.name == topic) return HelpOn(command);
    if (!absl::StrContains(command.name, topic)) continue;
    absl::StrAppendFormat(&list, "%-30s%s\n", command.name, command.summary);
  }
  if (topic.empty()) list += kGeneralHelp;
  for (const auto& [form, summary] : kFunctions) {
    if (absl::StrContains(form, topic)) absl::StrAppendFormat(&list, "%-30s%s\n", form, summary);
  }
  if (list.empty()) return Invalid("no command has '", topic, "' in its name; `help` lists them");
  return list;
}

}  // namespace encke::fabric
