#include "cli/output/job_summary.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/output/table.h"
#include "cli/output/tuning_summary.h"

namespace encke::cli {

std::string Elapsed(const v1::Job& job) {
  if (job.finished_unix_us() == 0) return "";
  const int64_t elapsed_us = std::max<int64_t>(job.finished_unix_us() - job.submitted_unix_us(), 0);
  return FormatSeconds(static_cast<double>(elapsed_us) / 1e6);
}

std::string Placement(const std::string& device, const v1::Implementation& variant) {
  std::vector<std::string> notes;
  if (!variant.name().empty()) notes.push_back(variant.name());
  if (variant.has_tuned()) {
    notes.push_back(variant.tuned().configuration().name() + ", " +
                    GainText(variant.tuned().gain()));
  }
  if (variant.ported_to() != v1::API_UNSPECIFIED) {
    notes.push_back("ported to " + NameOf(variant.ported_to()));
  }
  return notes.empty() ? device : absl::StrCat(device, " (", absl::StrJoin(notes, ", "), ")");
}

std::string JobHeadline(const v1::Job& job) {
  std::string line = absl::StrCat("Job ", job.id());
  if (!job.kernel_name().empty()) absl::StrAppend(&line, " (", job.kernel_name(), ")");
  const bool ended = job.state() != v1::Job::PENDING && job.state() != v1::Job::RUNNING;
  absl::StrAppend(&line, ended && job.state() != v1::Job::CANCELLED ? " " : " is ",
                  NameOf(job.state()));
  if (!job.device().empty())
    absl::StrAppend(&line, " on ", Placement(job.device(), job.implementation()));
  if (const std::string elapsed = Elapsed(job); !elapsed.empty()) {
    absl::StrAppend(&line, job.state() == v1::Job::SUCCEEDED ? " in " : " after ", elapsed);
  }
  if (job.state() == v1::Job::SUCCEEDED) {
    absl::StrAppend(&line, " (kernel ", FormatSeconds(job.times().run()), ")");
  }
  if (job.attempts() > 1) absl::StrAppend(&line, ", with ", job.attempts(), " attempts");
  return OneLine(line);
}

std::string JobSummary(const v1::Job& job) {
  const std::string failure = DescribeFailure(job.failure());
  std::string text =
      absl::StrCat(JobHeadline(job), "\n", Printable(failure), failure.empty() ? "" : "\n");
  if (job.state() != v1::Job::SUCCEEDED) return text;
  for (const v1::Output& kept : job.kept()) {
    absl::StrAppend(
        &text, OneLine(absl::StrCat("Kept ", kept.name(), " as buffer:", kept.array().pooled())),
        "\n");
  }
  return text;
}

std::string TagsText(const v1::Job& job) {
  return absl::StrJoin(job.tags(), " ", [](std::string* out, const v1::Field& tag) {
    absl::StrAppend(out, tag.name(), "=",
                    tag.value().has_text() ? tag.value().text() : FieldValue(tag.value()).dump());
  });
}

std::string BatchSummary(const v1::Batch& batch) {
  return absl::StrCat(batch.succeeded(), " succeeded, ", batch.failed(), " failed, ",
                      batch.cancelled(), " cancelled, ", batch.unfinished(), " unfinished");
}

Json BatchObject(const v1::Batch& batch) {
  return {{"name", batch.name()},
          {"unfinished", batch.unfinished()},
          {"succeeded", batch.succeeded()},
          {"failed", batch.failed()},
          {"cancelled", batch.cancelled()}};
}

Json JobObject(const v1::Job& job) {
  Json json = {{"id", OrNull(job.id())},
               {"state", NameOf(job.state())},
               {"kernel", OrNull(job.kernel_name())},
               {"worker", OrNull(job.worker())},
               {"device", OrNull(job.device())},
               {"attempts", job.attempts()},
               {"output", job.printed()},
               {"blocked", OrNull(job.blocked())},
               {"submitted", Timestamp(job.submitted_unix_us())},
               {"finished", Timestamp(job.finished_unix_us())},
               {"seconds", job.has_times() ? TimesObject(job.times()) : Json()}};
  json["kept"] = Json::object();
  for (const v1::Output& kept : job.kept()) json["kept"][kept.name()] = kept.array().pooled();
  json["repeats"] = OrNull(job.repeats());
  json["batch"] = OrNull(job.batch());
  json["tags"] = FieldsObject(job.tags());
  AddFailure(job, json);
  return WithImplementation(std::move(json), job.implementation());
}

Json TimesObject(const v1::Times& times) {
  return {{"wait", times.wait()},
          {"transfer", times.transfer()},
          {"build", times.build()},
          {"run", times.run()}};
}

Json WithImplementation(Json json, const v1::Implementation& implementation) {
  const v1::Api api = implementation.ported_to();
  json["variant"] = OrNull(implementation.name());
  json["configuration"] = OrNull(implementation.tuned().configuration().name());
  json["gain"] = implementation.has_tuned() ? Json(implementation.tuned().gain()) : Json();
  json["ported_to"] = OrNull(api == v1::API_UNSPECIFIED ? "" : NameOf(api));
  json["workarounds"] = ListOf(implementation.workarounds());
  return json;
}

ExitStatus ReportEnd(const v1::Job& job, bool json) {
  const bool succeeded = job.state() == v1::Job::SUCCEEDED;
  Print(json ? Dump(JobObject(job)) : job.printed());
  const bool mid_line = !json && !job.printed().empty() && job.printed().back() != '\n';
  if (mid_line) PrintStderr("\n");
  if (!json || !succeeded) PrintStderr(JobSummary(job));
  return succeeded ? ExitStatus::kDone : ExitStatus::kFailed;
}

}  // namespace encke::cli
