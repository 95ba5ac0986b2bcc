// What a request asks of a device. Requests with equal demands queue together.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "broker/selector.h"
#include "encke/v1/job.pb.h"
#include "predictors/size.h"

namespace encke::broker {

// What placement needs to know of a kernel.
struct KernelNeeds {
  v1::Api api = v1::API_UNSPECIFIED;
  std::vector<std::string> capabilities;
  uint64_t static_local_bytes = 0;

  static KernelNeeds Of(const v1::Kernel& kernel);
};

// An earlier attempt that failed.
struct Setback {
  std::string device;
  v1::Failure::Kind kind;
};

// What sets a job's cost apart from that of others with its demand.
struct Work {
  predictors::Size size;
  uint32_t shape;
  double launches;
  // The keys of the buffers that it takes from the pool, each once.
  std::vector<std::string> inputs;

  static Work Of(const v1::Request& request);
};

struct Demand {
  std::string kernel;
  KernelNeeds needs;
  std::vector<Selector> require;
  std::vector<Selector> prefer;
  int32_t priority = 0;
  // Of several, the one with the largest groups.
  v1::Launch launch;
  uint64_t local_bytes = 0;
  uint64_t largest_buffer_bytes = 0;
  uint64_t total_bytes = 0;
  // In buffers that do not travel inline: held by the worker, and moved in either direction.
  uint64_t bulk_bytes = 0;
  uint64_t moved_bytes = 0;
  // The part of that which comes from the client or the broker's store.
  uint64_t sent_bytes = 0;
  std::vector<Setback> setbacks;

  // The request's selectors were checked when it was submitted. `needs` has one for each kernel.
  static Demand Of(const v1::Request& request, std::span<const KernelNeeds* const> needs,
                   std::vector<Setback> setbacks);
  std::string Key() const;
};

}  // namespace encke::broker
