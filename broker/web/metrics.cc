#include "broker/web/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "proto/names.h"

namespace encke::broker {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;
using prometheus::MetricType;

class Exposition {
 public:
  void Gauge(const char* name, const char* help, auto value, Labels labels = {}) {
    Add(name, help, MetricType::Gauge, std::move(labels)).gauge.value = value;
  }

  void Counter(const char* name, const char* help, auto value, Labels labels = {}) {
    Add(name, help, MetricType::Counter, std::move(labels)).counter.value = value;
  }

  void Histogram(const char* name, const char* help, const v1::PoolOverview::Histogram& given) {
    auto& histogram = Add(name, help, MetricType::Histogram, {}).histogram;
    histogram.sample_sum = given.sum();
    for (int i = 0; i < given.counts_size(); ++i) {
      histogram.bucket.push_back(
          {histogram.sample_count += given.counts(i),
           i < given.upper_bounds_size() ? given.upper_bounds(i) : INFINITY});
    }
  }

  std::string Text() const {
    std::vector<prometheus::MetricFamily> families;
    families.reserve(families_.size());
    for (const auto& [name, family] : families_) families.push_back(family);
    return prometheus::TextSerializer().Serialize(families);
  }

 private:
  prometheus::ClientMetric& Add(const std::string& name, const char* help, MetricType type,
                                Labels labels) {
    const prometheus::MetricFamily empty{.name = "encke_" + name, .help = help, .type = type};
    auto& metric = families_.try_emplace(name, empty).first->second.metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }

  std::map<std::string, prometheus::MetricFamily> families_;
};

void AddDevice(const v1::PoolOverview::DeviceLoad& load, Exposition& out) {
  const v1::Device& device = load.device();
  const Labels which = {
      {"device", device.id()}, {"worker", device.worker()}, {"kind", schema::Name(device.kind())}};
  out.Gauge("device_ready", "1 unless it is draining or quarantined.",
            device.state() == v1::Device::READY, which);
  out.Gauge("device_jobs", "Jobs in its queue, with the one that runs.", load.jobs(), which);
  out.Counter("device_attempts_total", "Attempts that have ended on it.", load.attempts(), which);
  out.Counter("device_failed_attempts_total", "Those that failed.", load.failed_attempts(), which);
  out.Counter("device_busy_seconds_total", "For how long those attempts and contexts held it.",
              load.busy_seconds(), which);
  out.Gauge("device_contexts", "Contexts that have a reservation on it.", load.contexts(), which);
}

void AddUser(const v1::UserUsage& usage, Exposition& out) {
  const Labels who = {{"user", usage.user()}};
  out.Counter("user_device_seconds_total", "For how long its attempts and contexts held devices.",
              usage.device_seconds(), who);
  out.Counter("user_jobs_finished_total", "Its jobs that have ended.", usage.jobs(), who);
  out.Counter("user_jobs_failed_total", "Those that failed.", usage.failed_jobs(), who);
  out.Gauge("user_jobs", "Its unfinished jobs.", usage.unfinished_jobs(), who);
  for (const auto& [place, bytes] : {std::pair("buffers", usage.buffer_bytes()),
                                     {"contexts", usage.context_bytes()},
                                     {"outputs", usage.output_bytes()},
                                     {"space", usage.space_bytes()}}) {
    out.Gauge("user_bytes", "What it holds in the pool.", bytes, {who[0], {"in", place}});
  }
}

}  // namespace

std::string MetricsText(const v1::PoolOverview& pool) {
  Exposition out;
  for (const auto& [state, count] :
       {std::pair("waiting", pool.waiting_jobs()), {"assigned", pool.assigned_jobs()}}) {
    out.Gauge("jobs", "Unfinished jobs.", count, {{"state", state}});
  }
  for (const auto& [state, count] : {std::pair("succeeded", pool.succeeded_jobs()),
                                     {"failed", pool.failed_jobs()},
                                     {"cancelled", pool.cancelled_jobs()}}) {
    out.Counter("jobs_finished_total", "Jobs that have ended.", count, {{"state", state}});
  }
  for (const auto& [of, count] :
       {std::pair("job", pool.job_failovers()), {"rail", pool.rail_failovers()}}) {
    out.Counter("failovers_total", "Attempts that failed, and rails that did in mid-transfer.",
                count, {{"of", of}});
  }
  out.Histogram("job_seconds", "From submission to result.", pool.job_seconds());
  out.Histogram("run_over_predicted", "A run's time over its prediction.",
                pool.run_over_predicted());
  out.Gauge("contexts", "Open contexts.", pool.open_contexts());
  out.Counter("context_launches_total", "Launches in contexts.", pool.context_launches());
  out.Counter("context_checkpoints_total", "Checkpoints of contexts.", pool.context_checkpoints());
  out.Counter("context_moves_total", "Moves of contexts to another device.", pool.context_moves());
  out.Counter("context_recoveries_total", "Contexts that lost their device and were restored.",
              pool.context_recoveries());
  out.Gauge("workers", "Workers in the pool.", pool.workers_size());
  out.Gauge("lost_workers",
            "Workers that left without draining in the last hour, and are still away.",
            pool.lost_workers_size());
  out.Gauge("term", "Rises with each start of a broker or change of leader.", pool.term());
  out.Gauge("space_bytes", "What the tuples take.", pool.space_bytes());
  out.Gauge("space_capacity_bytes", "Beyond this, new jobs are refused.", pool.capacity_bytes());
  for (const auto& load : pool.devices()) AddDevice(load, out);
  for (const v1::UserUsage& usage : pool.users()) AddUser(usage, out);
  for (const auto& use : pool.rails()) {
    const Labels which = {
        {"from", use.from()},
        {"to", use.to()},
        {"transport", absl::AsciiStrToLower(v1::Traffic::Transport_Name(use.rail().transport()))},
        {"address", use.rail().address()}};
    out.Counter("rail_bytes_total", "Verified bytes that came to a worker by one way.",
                use.rail().bytes(), which);
    out.Counter("rail_failovers_total", "Failovers in the transfers in which it had a part.",
                use.failovers(), which);
  }
  return out.Text();
}

}  // namespace encke::broker
