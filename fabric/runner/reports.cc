#include "fabric/runner/reports.h"

#include <algorithm>
#include <array>
#include <pugixml.hpp>
#include <sstream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/units.h"
#include "fabric/core/values.h"

namespace encke::fabric {
namespace {

constexpr std::array<const char*, 4> kStatusWords = {"passed", "failed", "departs", "skipped"};
constexpr char kIndent[] = "         ";

const char* Word(Status status) { return kStatusWords.at(static_cast<size_t>(status)); }

std::string Indented(const std::string& text, const std::string& indent) {
  if (text.empty()) return "";
  return absl::StrCat(
      indent, absl::StrReplaceAll(absl::StripSuffix(text, "\n"), {{"\n", "\n" + indent}}), "\n");
}

std::string Headline(const Failure& failure) {
  const std::string call = failure.call().empty() ? "" : failure.call() + ": ";
  if (failure.expected().empty()) return call + failure.detail();
  return absl::StrCat(call, "expected ", failure.expected(), ", got ", failure.actual());
}

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json CaseJson(const CaseResult& result) {
  const Outcome& outcome = result.outcome;
  Json failures = Json::array();
  for (const Failure& one : outcome.failures()) {
    failures.push_back({{"side", OrNull(one.side())},
                        {"lines", std::vector(one.lines().begin(), one.lines().end())},
                        {"call", OrNull(one.call())},
                        {"arguments", OrNull(one.arguments())},
                        {"expected", OrNull(one.expected())},
                        {"actual", OrNull(one.actual())},
                        {"detail", OrNull(one.detail())},
                        {"departure", OrNull(one.departure())}});
  }
  Json measurements = Json::array();
  for (const Outcome::Measurement& one : outcome.measurements()) {
    measurements.push_back({{"name", one.name()},
                            {"value", one.value()},
                            {"unit", one.unit()},
                            {"side", OrNull(one.side())}});
  }
  return {{"script", result.script},
          {"name", result.name},
          {"status", Word(result.status)},
          {"seconds", result.seconds},
          {"failures", failures},
          {"skipped", OrNull(outcome.skipped())},
          {"measurements", measurements},
          {"output", absl::StrJoin(outcome.output(), "")},
          {"log", absl::StrJoin(outcome.log(), "")}};
}

// XML can carry no control character, even escaped.
void AddAttribute(pugi::xml_node node, const char* name, const std::string& text) {
  node.append_attribute(name) = Printable(text).c_str();
}

void AddText(pugi::xml_node node, const std::string& text) {
  node.text() = Printable(text).c_str();
}

void AddCounts(pugi::xml_node node, const Results& results) {
  double seconds = 0;
  for (const CaseResult& result : results) seconds += result.seconds;
  node.append_attribute("tests") = results.size();
  node.append_attribute("failures") = Count(results, Status::kFailed);
  node.append_attribute("errors") = 0;
  node.append_attribute("skipped") =
      Count(results, Status::kSkipped) + Count(results, Status::kDeparts);
  AddAttribute(node, "time", absl::StrFormat("%.3f", seconds));
}

void AddCase(pugi::xml_node suite, const CaseResult& result) {
  const Outcome& outcome = result.outcome;
  pugi::xml_node node = suite.append_child("testcase");
  AddAttribute(node, "classname", result.script);
  AddAttribute(node, "name", result.name);
  AddAttribute(node, "time", absl::StrFormat("%.3f", result.seconds));
  std::string failures;
  for (const Failure& failure : outcome.failures()) failures += FailureText(failure, "");
  if (result.status != Status::kPassed) {
    const pugi::xml_node verdict =
        node.append_child(result.status == Status::kFailed ? "failure" : "skipped");
    AddAttribute(verdict, "message",
                 result.status == Status::kSkipped ? outcome.skipped()
                 : result.status == Status::kFailed
                     ? Headline(outcome.failures(0))
                     : "departs: " + outcome.failures(0).departure());
    AddText(verdict, failures);
  }
  std::string output = absl::StrJoin(outcome.output(), "");
  for (const Outcome::Measurement& one : outcome.measurements()) output += MeasurementText(one);
  if (!output.empty()) AddText(node.append_child("system-out"), output);
  if (!outcome.log().empty())
    AddText(node.append_child("system-err"), absl::StrJoin(outcome.log(), ""));
}

}  // namespace

Status StatusOf(const Outcome& outcome, bool strict) {
  if (outcome.failures().empty())
    return outcome.skipped().empty() ? Status::kPassed : Status::kSkipped;
  const auto known = [](const Failure& failure) { return !failure.departure().empty(); };
  return !strict && std::ranges::all_of(outcome.failures(), known) ? Status::kDeparts
                                                                   : Status::kFailed;
}

int Count(const Results& results, Status status) {
  return static_cast<int>(std::ranges::count(results, status, &CaseResult::status));
}

std::string FailureText(const Failure& failure, const std::string& indent) {
  std::string text;
  const auto add = [&](const char* label, const std::string& value) {
    if (!value.empty()) absl::StrAppendFormat(&text, "%-9s %s\n", label, value);
  };
  add("on", failure.side().empty() ? "" : "the " + failure.side());
  add("at", absl::StrJoin(failure.lines(), ", from "));
  add("call", failure.call() + failure.arguments());
  add("expected", failure.expected());
  add("actual", failure.actual());
  add(failure.expected().empty() ? "error" : "detail", failure.detail());
  add("known", failure.departure());
  return Indented(text, indent);
}

std::string MeasurementText(const Outcome::Measurement& measurement) {
  return absl::StrCat(measurement.name(), ": ", measurement.value(),
                      measurement.unit().empty() ? "" : " ", measurement.unit(),
                      measurement.side().empty() ? "" : " (" + measurement.side() + ")", "\n");
}

std::string CaseText(const CaseResult& result) {
  const Outcome& outcome = result.outcome;
  std::string text = absl::StrFormat(
      "%-8s %s%s%s (%s)\n", result.status == Status::kFailed ? "FAILED" : Word(result.status),
      result.script, result.name == result.script ? "" : ": ",
      result.name == result.script ? "" : result.name,
      result.status == Status::kSkipped ? outcome.skipped() : FormatSeconds(result.seconds));
  text += Indented(absl::StrJoin(outcome.output(), ""), kIndent);
  for (const Outcome::Measurement& one : outcome.measurements())
    text += kIndent + MeasurementText(one);
  for (const Failure& failure : outcome.failures()) text += FailureText(failure, kIndent);
  if (result.status == Status::kFailed) {
    text += Indented(absl::StrJoin(outcome.log(), ""), kIndent + std::string("log       "));
  }
  return text;
}

std::string SummaryText(const Results& results) {
  return absl::StrCat(Count(results, Status::kPassed), " passed, ", Count(results, Status::kFailed),
                      " failed, ", Count(results, Status::kDeparts), " with known departures, ",
                      Count(results, Status::kSkipped), " skipped\n");
}

std::string ResultsJson(const Results& results) {
  Json report = Json::object();
  for (size_t status = 0; status < kStatusWords.size(); ++status) {
    report[kStatusWords.at(status)] = Count(results, static_cast<Status>(status));
  }
  Json& cases = report["cases"] = Json::array();
  for (const CaseResult& result : results) cases.push_back(CaseJson(result));
  return Dump(report);
}

std::string NamesJson(const Results& results) {
  Json cases = Json::array();
  for (const CaseResult& one : results)
    cases.push_back({{"script", one.script}, {"name", one.name}});
  return Dump({{"cases", cases}});
}

std::string ErrorJson(const absl::Status& error) {
  return Dump({{"error", std::string(error.message())}});
}

std::string ResultsJunit(const Results& results) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("testsuites");
  AddCounts(root, results);
  for (auto first = results.begin(); first != results.end();) {
    const auto last = std::find_if(
        first, results.end(), [&](const CaseResult& one) { return one.script != first->script; });
    const pugi::xml_node suite = root.append_child("testsuite");
    AddAttribute(suite, "name", first->script);
    AddCounts(suite, {first, last});
    for (; first != last; ++first) AddCase(suite, *first);
  }
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

void Print(const std::string& text, std::FILE* stream) {
  const std::string shown = Printable(text);
  std::fwrite(shown.data(), 1, shown.size(), stream);
  std::fflush(stream);
}

}  // namespace encke::fabric
