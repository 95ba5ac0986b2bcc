#include "cli/commands/explain.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/ids.h"
#include "base/text.h"
#include "cli/commands/common.h"
#include "cli/input/job_selection.h"
#include "cli/output/context_summary.h"
#include "cli/output/job_summary.h"
#include "cli/output/traffic.h"
#include "cli/output/tuning_summary.h"

namespace encke::cli {
namespace {

// Further lines are indented more, so that a compiler's log cannot pass for part of the report.
std::string Labelled(absl::string_view label, absl::string_view text) {
  if (text.empty()) return "";
  return absl::StrCat("  ", label, ": ", absl::StrReplaceAll(Printable(text), {{"\n", "\n    "}}),
                      "\n");
}

// `noun` is what the decision starts: an attempt or a reservation. Null for a dry run.
std::string DecisionHeading(const v1::Decision& decision, const char* noun) {
  const std::string place = OneLine(Placement(decision.chosen(), decision.implementation()));
  switch (decision.verdict()) {
    case v1::Decision::PLACED:
      if (noun == nullptr) return absl::StrCat("Would run on ", place);
      return absl::StrCat(noun, " ", decision.attempt().number(), ": placed on ", place,
                          decision.racing() ? ", in a race" : "");
    case v1::Decision::BUSY:
      return "Busy: a device can run this, but has other work first";
    case v1::Decision::NO_DEVICE:
      return "No device can run this";
    case v1::Decision::NO_CLIENT:
      return "Waiting for its client";
    case v1::Decision::NO_INPUT:
      return "Waiting for an input";
    default:
      return "Undecided";
  }
}

Row TimesRow(std::string first, const v1::Times& times, double finish_seconds, std::string basis) {
  return {std::move(first),
          FormatSeconds(times.wait()),
          FormatSeconds(times.transfer()),
          FormatSeconds(times.build()),
          FormatSeconds(times.run()),
          FormatSeconds(finish_seconds),
          std::move(basis)};
}

std::string CandidatesTable(const v1::Decision& decision) {
  std::vector<Row> rows = {{"  DEVICE", "WAIT", "TRANSFER", "BUILD", "RUN", "FINISH", "BASIS"}};
  for (const v1::Candidate& candidate : decision.candidates()) {
    const std::string place = Placement(candidate.device(), candidate.implementation());
    if (!candidate.rejected().empty()) {
      rows.push_back({"  " + place, "rejected: " + candidate.rejected()});
      continue;
    }
    const bool chosen = place == Placement(decision.chosen(), decision.implementation());
    std::string basis = candidate.basis();
    if (candidate.has_run()) {
      absl::StrAppend(&basis, "; run ", FormatSeconds(candidate.run().low()), " to ",
                      FormatSeconds(candidate.run().high()));
    }
    if (candidate.reconfigure_seconds() > 0) {
      absl::StrAppend(&basis, "; ", FormatSeconds(candidate.reconfigure_seconds()),
                      " to reconfigure");
    }
    if (candidate.remote_bytes() > 0) {
      absl::StrAppend(&basis, "; ", FormatBytes(candidate.remote_bytes()), " to fetch");
    }
    rows.push_back(TimesRow((chosen ? "* " : "  ") + place, candidate.predicted(),
                            candidate.predicted_seconds(), std::move(basis)));
    if (chosen && decision.has_actual()) {
      rows.push_back(TimesRow("    actual", decision.actual(), decision.actual_seconds(), ""));
    }
  }
  for (const v1::Decision::Omitted& omitted : decision.omitted()) {
    rows.push_back({absl::StrCat("  ", omitted.devices(), " more"),
                    omitted.rejected().empty() ? "eligible" : "rejected: " + omitted.rejected()});
  }
  return rows.size() > 1 ? FormatTable(rows, "  ") : "";
}

const char* DeviceCopyText(const v1::Arrival& arrival) {
  if (arrival.device_copy() == v1::Arrival::DIRECT) return ", by GPUDirect";
  return arrival.device_copy() == v1::Arrival::OVERLAPPED ? ", copied to the device meanwhile" : "";
}

std::string ArrivalsText(const v1::Decision& decision) {
  std::string text;
  for (const v1::Arrival& arrival : decision.arrivals()) {
    const std::string rails = TrafficText(arrival.traffic());
    text += Labelled(
        "Moved", OneLine(absl::StrCat(arrival.argument(), " from ", arrival.from(), " in ",
                                      FormatSeconds(arrival.seconds()),
                                      arrival.early() ? ", begun while it waited" : "",
                                      DeviceCopyText(arrival), rails.empty() ? "" : ": ", rails)));
  }
  if (decision.uploaded_bytes() == 0) return text;
  return text + Labelled("Copied to the device", FormatBytes(decision.uploaded_bytes()));
}

std::string DecisionText(const v1::Decision& decision, const char* noun) {
  std::string workarounds;
  for (const std::string& workaround : decision.implementation().workarounds()) {
    workarounds += Labelled("Workaround", workaround);
  }
  return absl::StrCat(
      DecisionHeading(decision, noun), "\n", Labelled("Why", decision.reason()),
      Labelled("Fell back", decision.fallback()), workarounds, CandidatesTable(decision),
      Labelled("Trial", TrialText(decision.trial())),
      Labelled("Local size", decision.tuned_local_size()), ArrivalsText(decision),
      Labelled(decision.failure().kind() == v1::Failure::RECALLED ? "Taken back" : "Failed",
               DescribeFailure(decision.failure())));
}

Json ArrivalObject(const v1::Arrival& arrival) {
  return WithTraffic({{"argument", arrival.argument()},
                      {"from", arrival.from()},
                      {"seconds", arrival.seconds()},
                      {"early", arrival.early()},
                      {"overlapped", arrival.device_copy() == v1::Arrival::OVERLAPPED},
                      {"gpu_direct", arrival.device_copy() == v1::Arrival::DIRECT}},
                     arrival.traffic());
}

Json CandidateObject(const v1::Candidate& candidate) {
  if (!candidate.rejected().empty()) {
    return WithImplementation({{"device", candidate.device()}, {"rejected", candidate.rejected()}},
                              candidate.implementation());
  }
  Json json = {{"device", candidate.device()},
               {"predicted_seconds", candidate.predicted_seconds()},
               {"predicted", TimesObject(candidate.predicted())},
               {"run_interval", {candidate.run().low(), candidate.run().high()}},
               {"remote_bytes", candidate.remote_bytes()},
               {"overlapped_seconds", candidate.overlapped_seconds()},
               {"reconfigure_seconds", candidate.reconfigure_seconds()},
               {"basis", candidate.basis()}};
  return WithImplementation(std::move(json), candidate.implementation());
}

Json OmittedObject(const v1::Decision::Omitted& omitted) {
  return {{"devices", omitted.devices()}, {"rejected", OrNull(omitted.rejected())}};
}

Json DecisionObject(const v1::Decision& decision) {
  Json json = {
      {"attempt", decision.attempt().number()},
      {"term", decision.attempt().term()},
      {"verdict", NameOf(decision.verdict())},
      {"chosen", OrNull(decision.chosen())},
      {"racing", decision.racing()},
      {"reason", decision.reason()},
      {"fallback", OrNull(decision.fallback())},
      {"candidates", ListOf(decision.candidates(), CandidateObject)},
      {"omitted", ListOf(decision.omitted(), OmittedObject)},
      {"decided", Timestamp(decision.decided_unix_us())},
      {"arrivals", ListOf(decision.arrivals(), ArrivalObject)},
      {"uploaded_bytes", decision.uploaded_bytes()},
      {"trial", decision.has_trial() ? TrialObject(decision.trial()) : Json()},
      {"tuned_local_size", OrNull(decision.tuned_local_size())},
      {"actual", decision.has_actual() ? TimesObject(decision.actual()) : Json()},
      {"actual_seconds", decision.has_actual() ? Json(decision.actual_seconds()) : Json()}};
  AddFailure(decision, json);
  return WithImplementation(std::move(json), decision.implementation());
}

Outcome ExplainJob(const CommonFlags& common, const std::string& typed_id) {
  ENCKE_TRY(CheckName("a job's id", typed_id));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const std::string id, ResolveId(pool, typed_id));
  ENCKE_ASSIGN(const v1::Explanation explanation, pool.Explain(id));
  return PrintResult(common.json ? ExplanationJson(explanation) : ExplanationText(explanation));
}

}  // namespace

std::string ExplanationText(const v1::Explanation& explanation) {
  const char* noun = nullptr;
  std::vector<std::string> parts;
  if (explanation.has_context()) {
    const v1::Context& context = explanation.context();
    noun = "Reservation";
    parts.push_back(absl::StrCat(ContextHeadline(context), "\n",
                                 Labelled("Error", context.failure().message())));
  } else if (explanation.has_job()) {
    noun = "Attempt";
    const v1::Job& job = explanation.job();
    parts.push_back(
        absl::StrCat(JobHeadline(job), "\n", Labelled("Error", job.failure().message())));
  }
  for (const v1::Decision& decision : explanation.decisions()) {
    parts.push_back(DecisionText(decision, noun));
  }
  return absl::StrJoin(parts, "\n");
}

std::string ExplanationJson(const v1::Explanation& explanation) {
  return Dump(
      {{"job", explanation.has_job() ? JobObject(explanation.job()) : Json()},
       {"context", explanation.has_context() ? ContextObject(explanation.context()) : Json()},
       {"decisions", ListOf(explanation.decisions(), DecisionObject)}});
}

void AddExplainCommand(Syntax& program) {
  auto& id = program.NewFlags<std::string>();
  Syntax explain = program.Command(
      "explain", "Tell why a job or a context ran where it did, or why it waits", ExplainJob, id);
  explain.Value("id", "ID", id, kJobHelp)->required();
}

}  // namespace encke::cli
