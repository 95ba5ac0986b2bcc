#include "cli/rail_report.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/units.h"
#include "cli/output/table.h"
#include "cli/output/words.h"
#include "encke/v1/rails.pb.h"

namespace encke::cli {
namespace {

std::string CauseText(const v1::RailTrial& trial) {
  return trial.cause() == v1::RailTrial::MTU
             ? "MTU"
             : absl::StrReplaceAll(Word(trial.cause()), {{"_", " "}});
}

std::string RailWord(v1::Traffic::Transport transport) {
  return transport == v1::Traffic::SHM ? "Shared memory" : absl::AsciiStrToUpper(Word(transport));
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

// A rail's number is the place of its address among those of the worker that is called.
std::string RailTitle(const v1::RailTrial& trial, const v1::RailSurvey& to) {
  const auto found =
      std::ranges::find(to.addresses(), trial.address(), &v1::RailSurvey::Address::ip);
  if (found == to.addresses().end()) return RailWord(trial.transport());
  return absl::StrCat(RailWord(trial.transport()), " on rail ", found - to.addresses().begin());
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

}  // namespace

std::string RailsText(const v1::RailFindings& findings) {
  std::string text = AddressTable(findings) + Matrices(findings);
  int failed = 0;
  for (const v1::RailTrial& trial : findings.trials()) {
    if (trial.failure().empty()) continue;
    ++failed;
    const std::string rail =
        trial.address().empty()
            ? ""
            : absl::StrCat(", ", RailWord(trial.transport()), " at ", OneLine(trial.address()));
    absl::StrAppend(&text, "\n", trial.from(), " to ", trial.to(), rail, ": ",
                    OneLine(trial.failure()), "\n  Likely cause: ", CauseText(trial), ": ",
                    OneLine(trial.advice()), "\n");
  }
  return absl::StrCat(text, "\n", findings.trials_size() - failed, " of ",
                      Counted(findings.trials_size(), "path"), " work.\n");
}

}  // namespace encke::cli
