// `encke fabric` tests the network. `run` and `shell` hand over to the program encke-fabric, which
// exercises an RDMA stack. `check` has the pool's workers try every rail between them.
#include <unistd.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/process.h"
#include "cli/commands/common.h"

namespace encke::cli {
namespace {

constexpr char kFabricFooter[] =
    R"(The shipped scripts are verbs, cm, dapl and stream, and `suite` is all four:
  encke fabric run suite --listen 192.0.2.1:7500     on one host
  encke fabric run suite --connect 192.0.2.1:7500    on the other
`help` in `encke fabric shell` lists the commands.)";

struct FabricFlags {
  Words scripts;
  Words only;
  Words settings;
  Words workers;
  OptionalText listen;
  OptionalText connect;
  OptionalText address;
  OptionalText junit;
  OptionalText timeout;
  OptionalText case_timeout;
  bool both = false;
  bool strict = false;
  bool list = false;
};

// Replaces this process with encke-fabric, which embeds Lua. fabric/core/options.h lists its
// arguments.
Outcome ExecTester(const CommonFlags& common, const FabricFlags& flags, const char* mode) {
  Words words = {HelperProgram("encke-fabric"), mode};
  const auto add = [&](const char* key, const std::string& value) {
    words.push_back(absl::StrCat(key, "=", value));
  };
  for (const std::string& script : flags.scripts) add("script", script);
  for (const std::string& text : flags.only) add("only", text);
  ENCKE_TRY(NamedFlags("--set", "NAME=VALUE", flags.settings).status());
  for (const std::string& setting : flags.settings) add("set", setting);
  for (const auto& [key, value] : {std::pair{"listen", flags.listen},
                                   {"connect", flags.connect},
                                   {"address", flags.address},
                                   {"junit", flags.junit},
                                   {"timeout", flags.timeout},
                                   {"case-timeout", flags.case_timeout}}) {
    if (value) add(key, *value);
  }
  for (const auto& [key, on] : {std::pair{"both", flags.both},
                                {"strict", flags.strict},
                                {"list", flags.list},
                                {"json", common.json}}) {
    if (on) add(key, "");
  }
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(pointers[0], pointers.data());
  return absl::InternalError(SystemError("cannot start ", words[0]).message());
}

std::string CauseText(const v1::RailTrial& trial) {
  return trial.cause() == v1::RailTrial::MTU
             ? "MTU"
             : absl::StrReplaceAll(NameOf(trial.cause()), {{"_", " "}});
}

std::string RailName(v1::Traffic::Transport transport) {
  if (transport == v1::Traffic::RELAY) return "Relay";
  return transport == v1::Traffic::SHM ? "Shared memory" : absl::AsciiStrToUpper(NameOf(transport));
}

std::string AddressTable(const v1::RailFindings& findings) {
  std::vector<Row> rows = {{"WORKER", "RAIL", "ADDRESS", "INTERFACE", "MTU", "RDMA", "MEMLOCK"}};
  std::string notes;
  for (const v1::RailSurvey& survey : findings.surveys()) {
    const std::string memlock =
        survey.has_memlock_limit_bytes() ? FormatBytes(survey.memlock_limit_bytes()) : "unlimited";
    if (survey.addresses().empty()) {
      rows.push_back({survey.worker(), survey.failure().empty() ? "no address" : survey.failure()});
    }
    int rail = 0;
    for (const v1::RailSurvey::Address& address : survey.addresses()) {
      const bool gone = address.interface().empty();
      rows.push_back({survey.worker(), absl::StrCat(rail++), address.ip(),
                      gone ? "none" : address.interface() + (address.up() ? "" : " (down)"),
                      gone ? "-" : absl::StrCat(address.mtu()), address.rdma() ? "yes" : "no",
                      memlock});
    }
    for (const std::string& port : survey.unusable_ports()) {
      absl::StrAppend(&notes, "On ", survey.worker(), ", ", OneLine(port), ".\n");
    }
  }
  return FormatTable(rows) + notes;
}

// A rail's number is the index of its address among those of the worker `to`.
std::string RailTitle(const v1::RailTrial& trial, const v1::RailSurvey& to) {
  const auto found =
      std::ranges::find(to.addresses(), trial.address(), &v1::RailSurvey::Address::ip);
  if (found == to.addresses().end()) return RailName(trial.transport());
  return absl::StrCat(RailName(trial.transport()), " on rail ", found - to.addresses().begin());
}

std::string Matrices(const v1::RailFindings& findings) {
  const auto& surveys = findings.surveys();
  std::map<std::string, int> places;
  std::vector<Row> blank = {{"FROM \\ TO"}};
  for (const v1::RailSurvey& survey : surveys) {
    places[survey.worker()] = static_cast<int>(blank.size());
    blank[0].push_back(survey.worker());
    blank.emplace_back(surveys.size() + 1, "-")[0] = survey.worker();
  }
  std::map<std::string, std::vector<Row>> matrices;
  for (const v1::RailTrial& trial : findings.trials()) {
    const int from = places[trial.from()];
    const int to = places[trial.to()];
    if (from == 0 || to == 0 || trial.transport() == v1::Traffic::TRANSPORT_UNSPECIFIED) continue;
    matrices.try_emplace(RailTitle(trial, surveys[to - 1]), blank).first->second[from][to] =
        trial.failure().empty()
            ? absl::StrCat(FormatSeconds(trial.round_trip_seconds()), ", ",
                           FormatBytes(static_cast<uint64_t>(trial.bytes_per_second())), "/s")
            : "FAILED: " + CauseText(trial);
  }
  std::string text;
  for (const auto& [title, rows] : matrices) {
    absl::StrAppend(&text, "\n", title, ": round trip, and speed of a fetch\n",
                    FormatTable(rows, "  "));
  }
  return text;
}

// The workers' addresses, a matrix for each rail, and then each failure with its likely cause.
std::string RailsText(const v1::RailFindings& findings) {
  std::string text = AddressTable(findings) + Matrices(findings);
  int failed = 0;
  for (const v1::RailTrial& trial : findings.trials()) {
    if (trial.failure().empty()) continue;
    ++failed;
    const std::string rail =
        trial.address().empty()
            ? ""
            : absl::StrCat(", ", RailName(trial.transport()), " at ", OneLine(trial.address()));
    absl::StrAppend(&text, "\n", trial.from(), " to ", trial.to(), rail, ": ",
                    OneLine(trial.failure()), "\n  Likely cause: ", CauseText(trial), ": ",
                    OneLine(trial.advice()), "\n");
  }
  return absl::StrCat(text, "\n", findings.trials_size() - failed, " of ",
                      Counted(findings.trials_size(), "path"), " work.\n");
}

std::string RailsJson(const v1::RailFindings& findings) {
  const auto positive = [](auto number) { return number > 0 ? Json(number) : Json(); };
  const auto address = [&](const v1::RailSurvey::Address& one) -> Json {
    return {{"ip", one.ip()},
            {"interface", OrNull(one.interface())},
            {"up", one.up()},
            {"mtu", positive(one.mtu())},
            {"rdma", one.rdma()}};
  };
  const auto worker = [&](const v1::RailSurvey& one) -> Json {
    return {{"name", one.worker()},
            {"addresses", ListOf(one.addresses(), address)},
            {"unusable_ports", ListOf(one.unusable_ports())},
            {"memlock_limit_bytes",
             one.has_memlock_limit_bytes() ? Json(one.memlock_limit_bytes()) : Json()},
            {"error", OrNull(one.failure())}};
  };
  const auto path = [&](const v1::RailTrial& one) -> Json {
    return {{"from", one.from()},
            {"to", one.to()},
            {"transport", NameOf(one.transport())},
            {"address", OrNull(one.address())},
            {"reachable", one.failure().empty()},
            {"round_trip_seconds", positive(one.round_trip_seconds())},
            {"bytes_per_second", positive(one.bytes_per_second())},
            {"error", OrNull(one.failure())},
            {"cause", OrNull(one.failure().empty() ? "" : NameOf(one.cause()))},
            {"advice", OrNull(one.advice())}};
  };
  return Dump({{"workers", ListOf(findings.surveys(), worker)},
               {"paths", ListOf(findings.trials(), path)}});
}

Outcome CheckFabric(const CommonFlags& common, const FabricFlags& flags) {
  v1::RailCheck check;
  for (const std::string& worker : flags.workers) {
    ENCKE_TRY(CheckUtf8("a worker's name", worker));
    check.add_workers(worker);
  }
  if (flags.timeout) {
    ENCKE_ASSIGN(const absl::Duration timeout, DurationFlag("--timeout", *flags.timeout));
    if (timeout == absl::ZeroDuration()) return Invalid("--timeout must be more than 0");
    check.set_patience_seconds(absl::ToDoubleSeconds(timeout));
  }
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  const auto show_progress = [&](const v1::RailFindings& so_far) {
    if (!on_terminal || so_far.trials().empty()) return;
    const v1::RailTrial& last = *so_far.trials().rbegin();
    PrintStderr(absl::StrCat("Tried ", last.from(), " to ", last.to(), "\n"));
  };
  ENCKE_ASSIGN(v1::RailFindings findings, pool.CheckRails(check, show_progress));
  // The results arrive in the order in which they finish.
  std::ranges::sort(*findings.mutable_surveys(), {}, &v1::RailSurvey::worker);
  std::ranges::stable_sort(*findings.mutable_trials(), {}, [](const v1::RailTrial& trial) {
    return std::tie(trial.from(), trial.to());
  });
  Print(common.json ? RailsJson(findings) : RailsText(findings));
  const auto works = [](const v1::RailTrial& trial) { return trial.failure().empty(); };
  return std::ranges::all_of(findings.trials(), works) ? ExitStatus::kDone : ExitStatus::kFailed;
}

}  // namespace

void AddFabricCommand(Syntax& program) {
  auto& flags = program.NewFlags<FabricFlags>();
  Syntax fabric = program.Group("fabric", "Test an RDMA stack, or the pool's rails");
  Syntax run = fabric.Command("run", "Run scripts of verbs, rdma_cm or uDAPL calls", ExecTester,
                              flags, "run");
  run.Footer(kFabricFooter);
  run.Values("scripts", "SCRIPT", flags.scripts, "A Lua file, a folder of them, or a shipped one")
      ->required();
  run.Values("--only", "TEXT", flags.only, "Only the cases with this in their names");
  run.Switch("--list", flags.list, "Name the cases, and run none");
  run.Switch("--strict", flags.strict, "A known departure from the specification fails too");
  run.Value("--junit", "FILE", flags.junit, "Also write the report as JUnit's XML");
  Syntax shell =
      fabric.Command("shell", "Make the same calls at a prompt", ExecTester, flags, "shell");
  for (Syntax* command : {&run, &shell}) {
    command->HideCommonFlags(/*keep_json=*/command == &run);
    command->Values("--set", "NAME=VALUE", flags.settings, "Scripts see it as settings.NAME");
    command->Value("--address", "IP", flags.address, "Use the RDMA port that has this address");
    command->Value("--timeout", "DURATION", flags.timeout, "Limit each call that waits (5s)");
    command->Value("--case-timeout", "DURATION", flags.case_timeout,
                   "Limit a whole case, or a line at the prompt (2m)");
    command->Section("Two peers");
    command->Value("--listen", "IP:PORT", flags.listen, "Be the server, and wait for the client");
    command->Value("--connect", "HOST:PORT", flags.connect, "Be the client")->excludes("--listen");
  }
  run.Switch("--both", flags.both, "Be both, on this host")->excludes("--listen", "--connect");
  Syntax check = fabric.Command("check", "Test every rail between the workers", CheckFabric, flags);
  check.Values("workers", "WORKER", flags.workers, "Only between these");
  check.Value("--timeout", "DURATION", flags.timeout,
              "Give up after this long without progress (5s)");
}

}  // namespace encke::cli
