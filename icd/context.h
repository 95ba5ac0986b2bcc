// A cl_context, which has one context in the pool for all its queues.
#pragma once

#include "icd/object.h"
#include "icd/scheduler.h"

namespace encke::icd {

class Context final : public ObjectOf<cl_context, CL_INVALID_CONTEXT> {
 public:
  Context(std::vector<cl_context_properties> given, Scheduler::OnError on_error)
      : properties(std::move(given)), scheduler(std::move(on_error)) {}

  DestructorCallbacks on_destruction;
  const std::vector<cl_context_properties> properties;
  Scheduler scheduler;
};
using ContextPtr = std::shared_ptr<Context>;

// Connects to the pool, and fails unless its device is of one of these types.
void RequireDeviceOfType(cl_device_type type);
// For a list that may be empty, and then null.
void RequireDevices(cl_uint count, const cl_device_id* devices);

}  // namespace encke::icd
