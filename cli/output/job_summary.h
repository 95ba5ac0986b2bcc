// How a job is shown, as text and as JSON, by all the commands that report on jobs.
#pragma once

#include <string>

#include "cli/output/console.h"
#include "cli/output/json.h"
#include "cli/output/words.h"
#include "encke/v1/batch.pb.h"

namespace encke::cli {

// The time from submission to result. It is empty while there is no result.
std::string Elapsed(const v1::Job& job);
// A device with the kernel variant that runs on it: lab/gpu0 (tiled, ported to cuda).
std::string Placement(const std::string& device, const v1::Implementation& variant);
// One line, without its newline, with the job's id, state, device and time.
std::string JobHeadline(const v1::Job& job);
// The headline, and below it the failure or the buffers that the job keeps.
std::string JobSummary(const v1::Job& job);

// k=3 rate=0.5
std::string TagsText(const v1::Job& job);
// How many of its jobs are in each state.
std::string BatchSummary(const v1::Batch& batch);

Json BatchObject(const v1::Batch& batch);
Json JobObject(const v1::Job& job);
Json TimesObject(const v1::Times& times);
// Adds `variant` and `ported_to`, which are null for the job's own kernel as it was written.
Json WithImplementation(Json json, const v1::Implementation& implementation);

// `Message` is a job or a decision.
template <typename Message>
void AddFailure(const Message& message, Json& json) {
  json["error"] = OrNull(DescribeFailure(message.failure()));
  json["failure"] = OrNull(message.has_failure() ? NameOf(message.failure().kind()) : "");
}

// Reports a job that has ended. Without `json`, standard output gets only what the kernel printed,
// so that it can be piped.
ExitStatus ReportEnd(const v1::Job& job, bool json);

}  // namespace encke::cli
