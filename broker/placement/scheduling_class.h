// What a request needs of a device. Requests with equal needs form a scheduling class, whose jobs
// share a queue and an Eligibility.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "broker/placement/selector_expression.h"
#include "encke/v1/job.pb.h"
#include "predictors/size.h"

namespace encke::broker {

// What one program asks of a device.
struct KernelNeeds {
  v1::Api api = v1::API_UNSPECIFIED;
  std::vector<v1::Need> capabilities;
  uint64_t static_local_bytes = 0;
  // The binary's description, without its content.
  std::optional<v1::Binary> binary;
  // As in Program.
  std::vector<v1::Need> hazards;
  bool declares_group_size = false;
};

// What placement needs to know of a kernel.
struct KernelFacts {
  static KernelFacts Of(const v1::Kernel& kernel);

  KernelNeeds native;
  std::optional<KernelNeeds> port;
  std::string port_refusal;
};
// Never null.
using FactsByHash = absl::FunctionRef<std::shared_ptr<const KernelFacts>(const std::string& hash)>;

// An earlier attempt that failed.
struct FailedAttempt {
  std::string device;
  v1::Failure::Kind kind;
  uint32_t variant = 0;
  bool ported = false;
  bool disk_full = false;

  // In place of a variant, for a tuned configuration. Its failure says nothing of the job's own
  // kernel, which the next attempt runs.
  static constexpr uint32_t kTuned = UINT32_MAX;
};

// The part of a job's cost that may differ within its scheduling class.
struct Work {
  struct Extent {
    predictors::Size size;
    uint32_t shape;
  };
  // One for each of the scheduling class's variants.
  absl::InlinedVector<Extent, 1> extents;
  double launches;
  // The keys of the job's pool buffers, each once.
  std::vector<std::string> inputs;
  // For a chained job, the id of the device that is producing its missing inputs. Otherwise empty.
  std::string producer_device;
  // For a context, its key. Otherwise empty.
  std::string context;
  // As in v1::TuningRequest. Empty unless the job may run a tuned configuration.
  std::string tuning_family;
  uint64_t tuning_problem = 0;

  static Work Of(const v1::Request& request);
};

// The job's own kernel, or one of its variants.
struct KernelVariant {
  // 0 for the job's own kernel. Otherwise its position among the request's variants, from 1.
  uint32_t index = 0;
  std::string name;
  std::string kernel;
  std::shared_ptr<const KernelFacts> facts;
  std::vector<Selector> require;
  // For a sequence, the launch with the largest groups.
  v1::Launch launch;
  // The largest schema::Indexes of any launch. Most are 0, so that such jobs share a class.
  uint64_t indexed_items = 0;
  uint64_t indexed_groups = 0;
  // The local memory that the native kernel needs, and that its port needs.
  std::array<uint64_t, 2> local_bytes = {};

  const KernelNeeds& needs(bool ported) const { return ported ? *facts->port : facts->native; }
  // The configuration that an FPGA needs for this variant, in the form of Device.loaded.
  const std::string& configuration() const;
};

struct SchedulingClass {
  std::vector<KernelVariant> variants;
  std::vector<std::string> kernels;
  bool no_port = false;
  bool is_context = false;
  // As in v1::ReserveRequest.
  bool for_jobs = false;
  // A step has a Binding.zeroed.
  bool zeroes_arrays = false;
  std::vector<Selector> require;
  std::vector<Selector> prefer;
  std::string user;
  int32_t priority = 0;
  uint64_t largest_buffer_bytes = 0;
  uint64_t total_bytes = 0;
  // The bytes in buffers that do not travel inline, which count against the worker's memory.
  uint64_t bulk_bytes = 0;
  // The parts of bulk_bytes that come from the client or the broker's store, and that go back.
  uint64_t sent_bytes = 0;
  uint64_t returned_bytes = 0;
  std::vector<FailedAttempt> failed_attempts;

  // The request's selectors were checked when it was submitted.
  static SchedulingClass Of(const v1::Request& request, FactsByHash facts,
                            std::vector<FailedAttempt> failed_attempts);
  std::string Key() const;
};

}  // namespace encke::broker
