#include "cli/output/json.h"

#include <google/protobuf/util/json_util.h>

#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/time/time.h"
#include "bench/bench.h"
#include "bench/chain.h"
#include "cli/input/tuple_text.h"
#include "cli/output/words.h"
#include "encke/v1/broker.pb.h"
#include "predictors/model_set.h"

namespace encke::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json Timestamp(int64_t unix_us) {
  if (unix_us == 0) return nullptr;
  return absl::FormatTime("%FT%H:%M:%E6SZ", absl::FromUnixMicros(unix_us), absl::UTCTimeZone());
}

template <typename Range, typename Convert>
Json ListOf(const Range& items, Convert convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

template <typename Range>
Json ListOf(const Range& items) {
  return ListOf(items, std::identity());
}

Json TimesObject(const v1::Times& times) {
  return {{"wait", times.wait()},
          {"transfer", times.transfer()},
          {"build", times.build()},
          {"run", times.run()}};
}

template <typename Message>
void AddFailure(const Message& message, Json& json) {
  json["error"] = OrNull(DescribeFailure(message.failure()));
  json["failure"] = OrNull(message.has_failure() ? Word(message.failure().kind()) : "");
}

// `variant` and `ported_to` are null for the job's own kernel, as it was written.
Json WithImplementation(Json json, const v1::Implementation& implementation) {
  const v1::Api api = implementation.ported_to();
  json["variant"] = OrNull(implementation.name());
  json["ported_to"] = OrNull(api == v1::API_UNSPECIFIED ? "" : Word(api));
  json["workarounds"] = ListOf(implementation.workarounds());
  return json;
}

Json JobObject(const v1::Job& job) {
  Json json = {{"id", OrNull(job.id())},
               {"state", Word(job.state())},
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
  AddFailure(job, json);
  return WithImplementation(std::move(json), job.implementation());
}

Json DefectObject(const v1::Defect& defect) {
  return {{"name", defect.name()}, {"workaround", OrNull(defect.workaround())}};
}

Json RuntimeObject(const v1::Runtime& runtime) {
  return {
      {"api", Word(runtime.api())},
      {"platform", runtime.platform()},
      {"driver", runtime.driver()},
      {"capabilities", ListOf(runtime.capabilities())},
      {"max_group_size", runtime.max_group_size()},
      {"local_memory_bytes", runtime.local_memory_bytes()},
      {"max_buffer_bytes", runtime.max_buffer_bytes()},
      {"max_work_items", runtime.max_work_items() == 0 ? Json() : Json(runtime.max_work_items())},
      {"settings", ListOf(runtime.settings())},
      {"defects", ListOf(runtime.defects(), DefectObject)},
      {"cannot_build", OrNull(runtime.cannot_build())}};
}

Json CalibrationObject(const v1::Calibration& rates) {
  return {{"launch_seconds", rates.launch_seconds()},
          {"handling_seconds", rates.handling_seconds()},
          {"operations_per_second", rates.operations_per_second()},
          {"serial_operations_per_second", rates.serial_operations_per_second()},
          {"memory_bytes_per_second", rates.memory_bytes_per_second()},
          {"transfer_bytes_per_second", rates.transfer_bytes_per_second()},
          {"build_seconds", rates.build_seconds()},
          {"shape_build_seconds", rates.shape_build_seconds()},
          {"reconfigure_seconds", rates.reconfigure_seconds()}};
}

Json ModelObject(const v1::ModelSummary& summary) {
  const v1::Model& model = summary.model();
  return {{"kernel", model.kernel_name()},
          {"hash", OrNull(model.kernel() == model.kernel_name() ? "" : model.kernel())},
          {"device", model.device()},
          {"hardware", model.hardware()},
          {"kind", Word(model.kind())},
          {"runs", model.runs()},
          {"samples", model.sample_size()},
          {"recent_error", summary.recent_error()},
          {"law", summary.law()},
          {"total_seconds", model.total_seconds()},
          {"build_seconds", model.build_seconds()},
          {"reconfigure_seconds",
           model.has_reconfigure_seconds() ? Json(model.reconfigure_seconds()) : Json()}};
}

Json PredictionObject(const predictors::Prediction& prediction) {
  return {{"seconds", prediction.seconds},
          {"low", prediction.low},
          {"high", prediction.high},
          {"basis", predictors::BasisName(prediction.basis)}};
}

Json DeviceObject(const v1::Device& device) {
  const std::map<std::string, std::string> labels(device.labels().begin(), device.labels().end());
  return {
      {"id", device.id()},
      {"worker", device.worker()},
      {"kind", Word(device.kind())},
      {"state", Word(device.state())},
      {"state_reason", OrNull(device.state_reason())},
      {"name", device.name()},
      {"memory_bytes", device.memory_bytes()},
      {"compute_units", device.compute_units()},
      {"labels", labels},
      {"loaded", OrNull(device.loaded_name())},
      {"runtimes", ListOf(device.runtimes(), RuntimeObject)},
      {"calibration", device.has_calibration() ? CalibrationObject(device.calibration()) : Json()}};
}

Json BufferObject(const v1::Buffer& buffer) {
  return {{"id", buffer.id()},
          {"state", Word(buffer.state())},
          {"bytes", buffer.array().size_bytes()},
          {"dtype", OrNull(buffer.array().dtype())},
          {"shape", ListOf(buffer.array().shape())},
          {"workers", ListOf(buffer.workers())},
          {"job", OrNull(buffer.job())},
          {"held", buffer.held()},
          {"durable", buffer.durable()},
          {"created", Timestamp(buffer.created_unix_us())}};
}

Json RailObject(const v1::Traffic::Rail& rail) {
  return {{"transport", Word(rail.transport())},
          {"address", OrNull(rail.address())},
          {"bytes", rail.bytes()}};
}

Json WithTraffic(Json json, const v1::Traffic& traffic) {
  json["rails"] = ListOf(traffic.rails(), RailObject);
  json["failovers"] = traffic.failovers();
  json["resent_bytes"] = traffic.resent_bytes();
  json["longest_pause_seconds"] = traffic.longest_pause_seconds();
  return json;
}

Json ArrivalObject(const v1::Arrival& arrival) {
  return WithTraffic({{"argument", arrival.argument()},
                      {"from", arrival.from()},
                      {"seconds", arrival.seconds()},
                      {"early", arrival.early()}},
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
      {"verdict", Word(decision.verdict())},
      {"chosen", OrNull(decision.chosen())},
      {"racing", decision.racing()},
      {"reason", decision.reason()},
      {"fallback", OrNull(decision.fallback())},
      {"candidates", ListOf(decision.candidates(), CandidateObject)},
      {"omitted", ListOf(decision.omitted(), OmittedObject)},
      {"decided", Timestamp(decision.decided_unix_us())},
      {"arrivals", ListOf(decision.arrivals(), ArrivalObject)},
      {"uploaded_bytes", decision.uploaded_bytes()},
      {"actual", decision.has_actual() ? TimesObject(decision.actual()) : Json()},
      {"actual_seconds", decision.has_actual() ? Json(decision.actual_seconds()) : Json()}};
  AddFailure(decision, json);
  return WithImplementation(std::move(json), decision.implementation());
}

Json FieldValue(const v1::Value& value) {
  if (value.has_integer()) return value.integer();
  if (value.has_real()) return value.real();
  if (value.has_flag()) return value.flag();
  return value.text();
}

// Text as it is, a message of a known type as Protocol Buffers write it, and others in base64.
Json BodyValue(const v1::Tuple& tuple) {
  if (!tuple.has_body()) return nullptr;
  if (const std::optional<std::string> text = TextBody(tuple)) return *text;
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  if (std::string text; MessageToJsonString(tuple.body(), &text, options).ok()) {
    Json known = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!known.is_discarded()) return known;
  }
  return {{"@type", tuple.body().type_url()}, {"base64", absl::Base64Escape(tuple.body().value())}};
}

Json TupleObject(const v1::Tuple& tuple) {
  Json fields = Json::object();
  for (const v1::Field& field : tuple.fields()) fields[field.name()] = FieldValue(field.value());
  const auto lease = [](uint64_t id) { return id == 0 ? Json() : Json(id); };
  return {{"id", tuple.id()},
          {"type", tuple.type()},
          {"key", OrNull(tuple.key())},
          {"fields", fields},
          {"lease", lease(tuple.lease())},
          {"taken_by", lease(tuple.taken_by())},
          {"body", BodyValue(tuple)}};
}

Json TokenObject(const v1::Token& token) {
  Json json = {{"id", token.id()},
               {"role", Word(token.role())},
               {"name", OrNull(token.name())},
               {"state", TokenState(token)},
               {"created", Timestamp(token.created_unix_us())},
               {"expires", Timestamp(token.expires_unix_us())},
               {"revoked", Timestamp(token.revoked_unix_us())}};
  if (!token.text().empty()) json["token"] = token.text();
  return json;
}

}  // namespace

std::string JobJson(const v1::Job& job) { return Dump(JobObject(job)); }

std::string ForgottenJson(const std::vector<std::string>& ids) {
  return Dump({{"forgotten", ids}});
}

std::string JobsJson(const std::vector<v1::Job>& jobs, const std::string& next_page,
                     bool with_users) {
  const auto job_object = [with_users](const v1::Job& job) {
    Json json = JobObject(job);
    if (with_users) json["user"] = job.user();
    return json;
  };
  return Dump({{"jobs", ListOf(jobs, job_object)}, {"next_page", OrNull(next_page)}});
}

std::string OverviewJson(const v1::PoolOverview& pool) {
  const auto load_object = [](const v1::PoolOverview::DeviceLoad& load) {
    return Json{{"id", load.device().id()},
                {"state", Word(load.device().state())},
                {"jobs", load.jobs()},
                {"job", OrNull(load.job())},
                {"kernel", OrNull(load.kernel_name())},
                {"running_seconds", load.running_seconds()},
                {"attempts", load.attempts()},
                {"failed_attempts", load.failed_attempts()},
                {"busy_seconds", load.busy_seconds()}};
  };
  const auto use_object = [](const v1::PoolOverview::RailUse& use) {
    Json json = RailObject(use.rail());
    json.update({{"from", OrNull(use.from())},
                 {"to", use.to()},
                 {"failovers", use.failovers()},
                 {"last_used", Timestamp(use.last_used_unix_us())}});
    return json;
  };
  const auto failover_object = [](const v1::PoolOverview::Failover& failover) {
    return Json{{"time", Timestamp(failover.unix_us())},
                {"place", failover.place()},
                {"failure", Word(failover.kind())},
                {"job", OrNull(failover.job())},
                {"error", OrNull(failover.message())}};
  };
  return Dump({{"time", Timestamp(pool.now_unix_us())},
               {"term", pool.term()},
               {"jobs",
                {{"waiting", pool.waiting_jobs()},
                 {"assigned", pool.assigned_jobs()},
                 {"succeeded", pool.succeeded_jobs()},
                 {"failed", pool.failed_jobs()},
                 {"cancelled", pool.cancelled_jobs()}}},
               {"devices", ListOf(pool.devices(), load_object)},
               {"rails", ListOf(pool.rails(), use_object)},
               {"failovers", ListOf(pool.failovers(), failover_object)}});
}

std::string DevicesJson(const std::vector<v1::Device>& devices) {
  return Dump({{"devices", ListOf(devices, DeviceObject)}});
}

std::string ExplanationJson(const v1::Explanation& explanation) {
  return Dump({{"job", explanation.has_job() ? JobObject(explanation.job()) : Json()},
               {"decisions", ListOf(explanation.decisions(), DecisionObject)}});
}

std::string PortJson(const v1::Port& port) {
  if (!port.has_program()) return Dump({{"error", port.refusal()}});
  const v1::Program& program = port.program();
  const auto extra_object = [](const v1::Extra& extra) {
    return Json{{"kind", Word(extra.kind())},
                {"name", OrNull(extra.name())},
                {"bytes", extra.size_bytes()}};
  };
  return Dump({{"api", Word(program.api())},
               {"kernel", program.entry()},
               {"source", program.files(0).text()},
               {"build_options", ListOf(program.build_options())},
               {"extra_parameters", ListOf(program.extras(), extra_object)},
               {"reserved_shared_bytes", program.reserved_shared_bytes()},
               {"any_block_size", program.guarded()},
               {"static_local_bytes", port.static_local_bytes()},
               {"needs", ListOf(port.needs())},
               {"error", nullptr}});
}

std::string ClusterJson(const v1::ClusterState& state) {
  Json leader;
  const auto broker_object = [&](const v1::ClusterState::Broker& broker) {
    if (broker.leader()) leader = broker.address();
    return Json{{"address", broker.address()},
                {"leader", broker.leader()},
                {"version", broker.version()},
                {"disk_full", broker.disk_full()}};
  };
  const auto member_object = [](const v1::ClusterState::EtcdMember& member) {
    return Json{{"url", member.url()},
                {"leader", member.leader()},
                {"fault", OrNull(member.fault())},
                {"version", OrNull(member.version())},
                {"size_bytes", member.size_bytes()}};
  };
  const Json members = ListOf(state.brokers(), broker_object);
  return Dump({{"store", state.pool().empty() ? "sqlite" : "etcd"},
               {"pool", OrNull(state.pool())},
               {"term", state.term()},
               {"leader", leader},
               {"outage", OrNull(state.outage())},
               {"members", members},
               {"etcd", ListOf(state.etcd(), member_object)},
               {"etcd_warning", OrNull(state.etcd_warning())},
               {"space_bytes", state.space_bytes()},
               {"capacity_bytes", state.capacity_bytes()},
               {"mirrored_buffers", state.mirrored_buffers()},
               {"exposed_buffers", state.exposed_buffers()}});
}

std::string BackupJson(uint64_t tuples, uint64_t buffers, uint64_t buffer_bytes, uint64_t missing) {
  return Dump({{"tuples", tuples},
               {"buffers", buffers},
               {"buffer_bytes", buffer_bytes},
               {"missing_buffers", missing}});
}

std::string BuffersJson(const std::vector<v1::Buffer>& buffers) {
  return Dump({{"buffers", ListOf(buffers, BufferObject)}});
}

std::string MovedJson(const std::string& id, uint64_t size_bytes) {
  return Dump({{"id", id}, {"bytes", size_bytes}});
}

std::string CopiedJson(const std::string& id, const std::string& worker, const v1::Traffic& traffic,
                       double seconds) {
  return Dump(WithTraffic({{"id", id}, {"worker", worker}, {"seconds", seconds}}, traffic));
}

std::string ModelsJson(const std::vector<v1::ModelSummary>& models) {
  return Dump({{"models", ListOf(models, ModelObject)}});
}

std::string PredictionsJson(const std::vector<predictors::Prediction>& predictions) {
  return Dump({{"predictions", ListOf(predictions, PredictionObject)}});
}

std::string TraceJson(uint64_t runs, uint64_t models, uint64_t present) {
  return Dump({{"runs", runs}, {"models", models}, {"present", present}});
}

std::string TuplesJson(const std::vector<v1::Tuple>& tuples) {
  return Dump({{"tuples", ListOf(tuples, TupleObject)}});
}

std::string ChangeJson(const v1::Change& change) {
  return Dump({{"change", Word(change.kind())}, {"tuple", TupleObject(change.tuple())}});
}

std::string TokenJson(const v1::Token& token) { return Dump(TokenObject(token)); }

std::string TokensJson(const std::vector<v1::Token>& tokens) {
  return Dump({{"tokens", ListOf(tokens, TokenObject)}});
}

std::string AuditJson(const std::vector<v1::AuditRecord>& records) {
  const auto record_object = [](const v1::AuditRecord& record) {
    return Json{{"time", Timestamp(record.unix_us())},
                {"user", record.user()},
                {"token", OrNull(record.token())},
                {"address", record.address()},
                {"action", record.action()}};
  };
  return Dump({{"records", ListOf(records, record_object)}});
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
            {"transport", Word(one.transport())},
            {"address", OrNull(one.address())},
            {"reachable", one.failure().empty()},
            {"round_trip_seconds", positive(one.round_trip_seconds())},
            {"bytes_per_second", positive(one.bytes_per_second())},
            {"error", OrNull(one.failure())},
            {"cause", OrNull(one.failure().empty() ? "" : Word(one.cause()))},
            {"advice", OrNull(one.advice())}};
  };
  return Dump({{"workers", ListOf(findings.surveys(), worker)},
               {"paths", ListOf(findings.trials(), path)}});
}

std::string FindingsJson(const std::vector<Finding>& findings) {
  const auto finding_object = [](const Finding& finding) {
    return Json{{"check", finding.check},
                {"state", finding.state},
                {"detail", finding.detail},
                {"remedy", OrNull(finding.remedy)}};
  };
  return Dump({{"checks", ListOf(findings, finding_object)}});
}

std::string BenchJson(const bench::Report& report) {
  return Dump({{"p50_us", report.p50_us},
               {"p99_us", report.p99_us},
               {"jobs_per_s", report.jobs_per_s},
               {"detached_jobs_per_s", report.detached_jobs_per_s},
               {"bulk_ms", report.bulk_ms},
               {"echo_us", report.echo_us},
               {"p50_round_trips", report.p50_round_trips},
               {"round_trips_per_job", report.round_trips_per_job},
               {"device", report.device}});
}

std::string ChainJson(const std::vector<bench::ChainRun>& runs) {
  return Dump({{"runs", ListOf(runs, [](const bench::ChainRun& run) {
                  return Json{{"way", run.way},
                              {"steps", run.steps},
                              {"seconds", run.seconds},
                              {"grids_moved", run.grids_moved}};
                })}});
}

std::string NumberJson(const std::string& name, uint64_t number) { return Dump({{name, number}}); }

std::string ErrorJson(const absl::Status& status) {
  return Dump({{"error", std::string(status.message())}});
}

}  // namespace encke::cli
