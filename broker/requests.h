// What every layer of the broker needs to know of a job's request.
#pragma once

#include <string>
#include <vector>

#include "encke/v1/job.pb.h"
#include "encke/v1/tuples.pb.h"

namespace encke::broker {

// The keys of the pool buffers that the job reads or writes, one for each such binding.
std::vector<std::string> InputsOf(const v1::Request& request);

// Whether the job has large inputs that its client sends straight to the worker.
bool ClientSendsInputs(const v1::Request& request);

// The hashes of the job's own kernel and of its variants' kernels, each once.
std::vector<std::string> CandidateKernels(const v1::Request& request);

// Adds the write of a `request` tuple, under `lease` unless that is 0.
void AddRequest(const v1::Request& request, uint64_t lease, v1::Transaction& transaction);

// Whether the tuple's body is a v1::Request: a job's own, a recipe, or one that is kept for a
// retry.
bool HoldsRequest(const v1::Tuple& tuple);
// A job that recomputes a buffer has a copy of another's request, but is not in that job's batch.
inline bool IsInBatch(const v1::Request& request) {
  return !request.batch().empty() && request.repeats().empty();
}

}  // namespace encke::broker
