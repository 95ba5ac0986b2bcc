#include "cli/output/job_summary.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/output/table.h"
#include "cli/output/words.h"

namespace encke::cli {
namespace {

std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

// From submission to result. Empty while there is no result.
std::string Elapsed(const v1::Job& job) {
  if (job.finished_unix_us() == 0) return "";
  const int64_t elapsed_us = std::max<int64_t>(job.finished_unix_us() - job.submitted_unix_us(), 0);
  return FormatSeconds(static_cast<double>(elapsed_us) / 1e6);
}

// lab/gpu0 (tiled, ported to cuda). `Placed` is a job, a decision or a candidate.
template <typename Placed>
std::string Where(const std::string& device, const Placed& placed) {
  const v1::Implementation& what = placed.implementation();
  std::vector<std::string> notes;
  if (!what.name().empty()) notes.push_back(what.name());
  if (what.ported_to() != v1::API_UNSPECIFIED) {
    notes.push_back("ported to " + Word(what.ported_to()));
  }
  return notes.empty() ? device : absl::StrCat(device, " (", absl::StrJoin(notes, ", "), ")");
}

std::string Headline(const v1::Job& job) {
  std::string line = absl::StrCat("Job ", job.id());
  if (!job.kernel_name().empty()) absl::StrAppend(&line, " (", job.kernel_name(), ")");
  const bool ended = job.state() != v1::Job::PENDING && job.state() != v1::Job::RUNNING;
  absl::StrAppend(&line, ended && job.state() != v1::Job::CANCELLED ? " " : " is ",
                  Word(job.state()));
  if (!job.device().empty()) absl::StrAppend(&line, " on ", Where(job.device(), job));
  if (const std::string elapsed = Elapsed(job); !elapsed.empty()) {
    absl::StrAppend(&line, job.state() == v1::Job::SUCCEEDED ? " in " : " after ", elapsed);
  }
  if (job.state() == v1::Job::SUCCEEDED) {
    absl::StrAppend(&line, " (kernel ", FormatSeconds(job.times().run()), ")");
  }
  if (job.attempts() > 1) absl::StrAppend(&line, ", with ", job.attempts(), " attempts");
  return OneLine(line);
}

// Later lines are indented further, so that a log cannot pass for part of the explanation.
std::string Labelled(absl::string_view label, absl::string_view text) {
  if (text.empty()) return "";
  return absl::StrCat("  ", label, ": ", absl::StrReplaceAll(Printable(text), {{"\n", "\n    "}}),
                      "\n");
}

std::string DecisionHeading(const v1::Decision& decision, bool dry_run) {
  switch (decision.verdict()) {
    case v1::Decision::PLACED:
      if (dry_run)
        return absl::StrCat("Would run on ", OneLine(Where(decision.chosen(), decision)));
      return absl::StrCat("Attempt ", decision.attempt().number(), ": placed on ",
                          OneLine(Where(decision.chosen(), decision)),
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
    if (!candidate.rejected().empty()) {
      rows.push_back(
          {"  " + Where(candidate.device(), candidate), "rejected: " + candidate.rejected()});
      continue;
    }
    const bool chosen = Where(candidate.device(), candidate) == Where(decision.chosen(), decision);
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
    rows.push_back(TimesRow((chosen ? "* " : "  ") + Where(candidate.device(), candidate),
                            candidate.predicted(), candidate.predicted_seconds(),
                            std::move(basis)));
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

std::string ArrivalsText(const v1::Decision& decision) {
  std::string text;
  for (const v1::Arrival& arrival : decision.arrivals()) {
    const std::string rails = TrafficText(arrival.traffic());
    text += Labelled("Moved", OneLine(absl::StrCat(arrival.argument(), " from ", arrival.from(),
                                                   " in ", FormatSeconds(arrival.seconds()),
                                                   arrival.early() ? ", begun while it waited" : "",
                                                   rails.empty() ? "" : ": ", rails)));
  }
  if (decision.uploaded_bytes() == 0) return text;
  return text + Labelled("Copied to the device", FormatBytes(decision.uploaded_bytes()));
}

std::string WorkaroundsText(const v1::Decision& decision) {
  std::string text;
  for (const std::string& workaround : decision.implementation().workarounds()) {
    text += Labelled("Workaround", workaround);
  }
  return text;
}

std::string DecisionText(const v1::Decision& decision, bool dry_run) {
  return absl::StrCat(
      DecisionHeading(decision, dry_run), "\n", Labelled("Why", decision.reason()),
      Labelled("Fell back", decision.fallback()), WorkaroundsText(decision),
      CandidatesTable(decision), ArrivalsText(decision),
      Labelled(decision.failure().kind() == v1::Failure::RECALLED ? "Taken back" : "Failed",
               DescribeFailure(decision.failure())));
}

std::string Apis(const v1::Device& device) {
  std::set<std::string> apis;
  for (const v1::Runtime& runtime : device.runtimes()) apis.insert(Word(runtime.api()));
  return absl::StrJoin(apis, ",");
}

std::string Labels(const v1::Device& device) {
  const std::map<std::string, std::string> sorted(device.labels().begin(), device.labels().end());
  return absl::StrJoin(sorted, ",", absl::PairFormatter("="));
}

}  // namespace

std::string JobSummary(const v1::Job& job) {
  const std::string failure = DescribeFailure(job.failure());
  std::string text =
      absl::StrCat(Headline(job), "\n", Printable(failure), failure.empty() ? "" : "\n");
  if (job.state() != v1::Job::SUCCEEDED) return text;
  for (const v1::Output& kept : job.kept()) {
    absl::StrAppend(
        &text, OneLine(absl::StrCat("Kept ", kept.name(), " as buffer:", kept.array().pooled())),
        "\n");
  }
  return text;
}

std::string JobsTable(const std::vector<v1::Job>& jobs, bool with_users) {
  if (jobs.empty()) return "No jobs.\n";
  std::vector<Row> rows = {
      {"ID", "STATE", "KERNEL", "DEVICE", "ATTEMPTS", "SUBMITTED", "TOOK", "NOTE"}};
  for (const v1::Job& job : jobs) {
    std::string note = job.has_failure() ? job.failure().message() : job.blocked();
    if (note.empty() && !job.repeats().empty())
      note = "makes again what " + job.repeats() + " kept";
    rows.push_back({job.id(), Word(job.state()), OrDash(job.kernel_name()), OrDash(job.device()),
                    absl::StrCat(job.attempts()),
                    absl::FormatTime("%F %T", absl::FromUnixMicros(job.submitted_unix_us()),
                                     absl::LocalTimeZone()),
                    OrDash(Elapsed(job)), note.substr(0, note.find('\n'))});
    if (with_users) rows.back().insert(rows.back().begin(), job.user());
  }
  if (with_users) rows[0].insert(rows[0].begin(), "USER");
  return FormatTable(rows);
}

std::string DevicesTable(const std::vector<v1::Device>& devices) {
  if (devices.empty()) return "No devices. Start a worker with `encke worker`.\n";
  std::vector<Row> rows = {{"DEVICE", "KIND", "STATE", "API", "MEMORY", "UNITS", "LABELS", "NAME"}};
  std::string notes;
  const auto add_note = [&notes](const v1::Device& device, const std::string& note) {
    if (!note.empty()) absl::StrAppend(&notes, OneLine(device.id() + ": " + note), "\n");
  };
  for (const v1::Device& device : devices) {
    rows.push_back({device.id(), Word(device.kind()), Word(device.state()), Apis(device),
                    FormatBytes(device.memory_bytes()), absl::StrCat(device.compute_units()),
                    OrDash(Labels(device)), device.name()});
    add_note(device, device.state_reason());
    if (!device.loaded_name().empty()) add_note(device, "configured with " + device.loaded_name());
    for (const v1::Runtime& runtime : device.runtimes()) add_note(device, runtime.cannot_build());
  }
  return absl::StrCat(FormatTable(rows), notes.empty() ? "" : "\n", notes);
}

std::string BuffersTable(const std::vector<v1::Buffer>& buffers) {
  if (buffers.empty()) return "No buffers.\n";
  std::vector<Row> rows = {{"ID", "STATE", "SIZE", "TYPE", "SHAPE", "WORKERS", "STAYS"}};
  for (const v1::Buffer& buffer : buffers) {
    const v1::Array& array = buffer.array();
    const char* stays = "until dropped";
    if (!buffer.job().empty()) stays = "until dropped, or its job expires";
    if (!buffer.holder().empty()) stays = "while its client holds it";
    if (!buffer.held()) stays = "while jobs need it";
    rows.push_back({buffer.id(), Word(buffer.state()), FormatBytes(array.size_bytes()),
                    array.dtype().starts_with('[') ? "struct" : OrDash(array.dtype()),
                    OrDash(absl::StrJoin(array.shape(), ",")),
                    OrDash(absl::StrJoin(buffer.workers(), ",")), stays});
  }
  return FormatTable(rows);
}

std::string ClusterText(const v1::ClusterState& state) {
  std::string text = absl::StrCat(
      state.pool().empty() ? "One broker on SQLite" : "Pool " + OneLine(state.pool()) + " on etcd",
      ", in term ", state.term(), ". Its tuples take ", FormatBytes(state.space_bytes()), " of ",
      FormatBytes(state.capacity_bytes()), ".\n");
  if (state.mirrored_buffers() > 0) {
    absl::StrAppend(&text,
                    "On two nodes or more: ", state.mirrored_buffers() - state.exposed_buffers(),
                    " of ", Counted(state.mirrored_buffers(), "large buffer"), ".\n");
  }
  if (!state.outage().empty()) {
    absl::StrAppend(&text, "It takes no jobs: ", OneLine(state.outage()), ".\n");
  }
  if (!state.etcd_warning().empty()) {
    absl::StrAppend(&text, "Warning: ", OneLine(state.etcd_warning()), ".\n");
  }
  std::vector<Row> brokers = {{"BROKER", "ROLE", "VERSION", "DISK"}};
  for (const v1::ClusterState::Broker& broker : state.brokers()) {
    brokers.push_back({broker.address(), broker.leader() ? "leader" : "follower", broker.version(),
                       broker.disk_full() ? "full" : "has room"});
  }
  std::vector<Row> members = {{"ETCD", "ROLE", "VERSION", "SIZE", "STATE"}};
  for (const v1::ClusterState::EtcdMember& member : state.etcd()) {
    const bool heard = !member.version().empty();
    members.push_back({member.url(),
                       !heard            ? "-"
                       : member.leader() ? "leader"
                                         : "follower",
                       OrDash(member.version()), heard ? FormatBytes(member.size_bytes()) : "-",
                       member.fault().empty() ? "well" : member.fault()});
  }
  for (const std::vector<Row>& rows : {brokers, members}) {
    if (rows.size() > 1) absl::StrAppend(&text, "\n", FormatTable(rows));
  }
  return text;
}

std::string ModelsTable(const std::vector<v1::ModelSummary>& models) {
  if (models.empty()) return "No models. Each kernel gets one when it first runs on a device.\n";
  std::vector<Row> rows = {{"KERNEL", "HASH", "DEVICE", "RUNS", "SAMPLES", "ERROR", "GROWS WITH"}};
  for (const v1::ModelSummary& summary : models) {
    const v1::Model& model = summary.model();
    const bool hashed = model.kernel() != model.kernel_name();
    const bool imported = model.device().starts_with("imported:");
    rows.push_back({model.kernel_name(), hashed ? model.kernel().substr(0, 8) : "-",
                    imported
                        ? model.hardware().substr(0, model.hardware().find('|')) + " (imported)"
                        : model.device(),
                    absl::StrCat(model.runs()), absl::StrCat(model.sample_size()),
                    absl::StrFormat("%.1f%%", 100 * summary.recent_error()), summary.law()});
  }
  return FormatTable(rows);
}

std::string TrafficText(const v1::Traffic& traffic) {
  std::string text = absl::StrJoin(traffic.rails(), ", ", [](std::string* line, const auto& rail) {
    absl::StrAppend(line, FormatBytes(rail.bytes()), " by ", Word(rail.transport()));
    if (!rail.address().empty()) absl::StrAppend(line, " (", rail.address(), ")");
  });
  if (traffic.failovers() == 0) return text;
  return absl::StrCat(text, "; ", Counted(traffic.failovers(), "failover"), ", ",
                      FormatBytes(traffic.resent_bytes()), " sent again, longest pause ",
                      FormatSeconds(traffic.longest_pause_seconds()));
}

std::string ExplanationText(const v1::Explanation& explanation) {
  const bool dry_run = !explanation.has_job();
  std::vector<std::string> parts;
  if (!dry_run) {
    const v1::Job& job = explanation.job();
    parts.push_back(absl::StrCat(Headline(job), "\n", Labelled("Error", job.failure().message())));
  }
  for (const v1::Decision& decision : explanation.decisions()) {
    parts.push_back(DecisionText(decision, dry_run));
  }
  return absl::StrJoin(parts, "\n");
}

}  // namespace encke::cli
