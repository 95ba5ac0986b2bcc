// A cl_command_queue, and what all the calls that enqueue a command share.
#pragma once

#include <atomic>

#include "icd/context.h"

namespace encke::icd {

class Queue final : public ObjectOf<cl_command_queue, CL_INVALID_COMMAND_QUEUE> {
 public:
  Queue(ContextPtr owner, cl_command_queue_properties given)
      : context(std::move(owner)), properties(given) {}
  void OnReleased() override { context->scheduler.Drain(); }

  bool is_out_of_order() const {
    return (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0;
  }

  const ContextPtr context;
  std::atomic<cl_command_queue_properties> properties;
};
using QueuePtr = std::shared_ptr<Queue>;

// The last three parameters of a call that enqueues a command.
struct EventArguments {
  cl_uint count = 0;
  const cl_event* wait_list = nullptr;
  cl_event* event = nullptr;
};

void Enqueue(const QueuePtr& queue, cl_command_type type, const EventArguments& events,
             Work work = {}, bool blocking = false);

}  // namespace encke::icd
