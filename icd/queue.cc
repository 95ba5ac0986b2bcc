#include "icd/queue.h"

#include "icd/pool.h"

namespace encke::icd {
namespace {

constexpr cl_command_queue_properties kQueueProperties =
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;

cl_command_queue CreateCommandQueue(cl_context handle, cl_device_id device,
                                    cl_command_queue_properties properties) {
  ContextPtr context = Find<Context>(handle);
  Require(device == TheDevice(), CL_INVALID_DEVICE);
  Require((properties & ~kQueueProperties) == 0, CL_INVALID_VALUE);
  return Publish(std::make_shared<Queue>(std::move(context), properties));
}

cl_command_queue CreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                  const cl_queue_properties* given) {
  const std::vector<cl_queue_properties> list = CopyProperties(given);
  cl_command_queue_properties properties = 0;
  for (size_t i = 0; i + 1 < list.size(); i += 2) {
    Require(list[i] == CL_QUEUE_PROPERTIES, CL_INVALID_VALUE);
    properties = list[i + 1];
  }
  Require((properties & CL_QUEUE_ON_DEVICE) == 0, CL_INVALID_QUEUE_PROPERTIES);
  return CreateCommandQueue(context, device, properties);
}

void SetCommandQueueProperty(cl_command_queue handle, cl_command_queue_properties properties,
                             cl_bool enable, cl_command_queue_properties* before) {
  const QueuePtr queue = Find<Queue>(handle);
  Require((properties & ~kQueueProperties) == 0, CL_INVALID_VALUE);
  queue->context->scheduler.Finish(*queue);
  const cl_command_queue_properties old = enable != CL_FALSE
                                              ? queue->properties.fetch_or(properties)
                                              : queue->properties.fetch_and(~properties);
  if (before != nullptr) *before = old;
}

void GetCommandQueueInfo(cl_command_queue handle, cl_command_queue_info name, size_t capacity,
                         void* value, size_t* size) {
  const QueuePtr queue = Find<Queue>(handle);
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_QUEUE_CONTEXT:
      return answer.Give<cl_context>(queue->context->handle());
    case CL_QUEUE_DEVICE:
      return answer.Give<cl_device_id>(TheDevice());
    case CL_QUEUE_REFERENCE_COUNT:
      return answer.Give<cl_uint>(queue->references());
    case CL_QUEUE_PROPERTIES:
      return answer.Give<cl_command_queue_properties>(queue->properties);
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

void FlushQueue(cl_command_queue queue) { Find<Queue>(queue)->context->scheduler.Flush(); }

void FinishQueue(cl_command_queue handle) {
  const QueuePtr queue = Find<Queue>(handle);
  queue->context->scheduler.Finish(*queue);
}

void EnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint count, const cl_event* wait_list,
                               cl_event* event) {
  Enqueue(Find<Queue>(queue), CL_COMMAND_MARKER, {count, wait_list, event});
}

void EnqueueBarrierWithWaitList(cl_command_queue queue, cl_uint count, const cl_event* wait_list,
                                cl_event* event) {
  Enqueue(Find<Queue>(queue), CL_COMMAND_BARRIER, {count, wait_list, event});
}

void EnqueueMarker(cl_command_queue handle, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  Require(event != nullptr, CL_INVALID_VALUE);
  Enqueue(queue, CL_COMMAND_MARKER, {.event = event});
}

void EnqueueBarrier(cl_command_queue queue) { Enqueue(Find<Queue>(queue), CL_COMMAND_BARRIER, {}); }

void EnqueueWaitForEvents(cl_command_queue handle, cl_uint count, const cl_event* events) {
  const QueuePtr queue = Find<Queue>(handle);
  FindEvents(count, events);
  Enqueue(queue, CL_COMMAND_BARRIER, {count, events});
}

}  // namespace

void Enqueue(const QueuePtr& queue, cl_command_type type, const EventArguments& events, Work work,
             bool blocking) {
  const auto command = std::make_shared<Event>(queue->context, queue, type);
  command->waits = FindWaitList(*queue->context, events.count, events.wait_list);
  command->profiled = (queue->properties & CL_QUEUE_PROFILING_ENABLE) != 0;
  if (command->profiled) command->times.queued = HostNanoseconds();
  // A blocking write promises only that the program may reuse its memory, which is so as soon as it
  // is issued. A program may expect more if it takes the event, or has reads under way.
  const bool ends_when_issued = !work.source.empty() && events.event == nullptr;
  command->work = std::move(work);
  Scheduler& scheduler = queue->context->scheduler;
  const cl_int status = scheduler.Enqueue(command);
  if (blocking && !(ends_when_issued && status == CL_SUBMITTED && !scheduler.IsReading())) {
    const cl_int outcome = scheduler.Wait(command);
    Require(outcome == CL_COMPLETE, outcome);
  }
  if (events.event != nullptr) *events.event = Publish(command);
}

void AddQueueCalls(cl_icd_dispatch& table) {
  table.clCreateCommandQueue = kEntry<CreateCommandQueue>;
  table.clCreateCommandQueueWithProperties = kEntry<CreateCommandQueueWithProperties>;
  table.clSetCommandQueueProperty = kEntry<SetCommandQueueProperty>;
  table.clRetainCommandQueue = kEntry<Retain<Queue>>;
  table.clReleaseCommandQueue = kEntry<Release<Queue>>;
  table.clGetCommandQueueInfo = kEntry<GetCommandQueueInfo>;
  table.clFlush = kEntry<FlushQueue>;
  table.clFinish = kEntry<FinishQueue>;
  table.clEnqueueMarkerWithWaitList = kEntry<EnqueueMarkerWithWaitList>;
  table.clEnqueueBarrierWithWaitList = kEntry<EnqueueBarrierWithWaitList>;
  table.clEnqueueMarker = kEntry<EnqueueMarker>;
  table.clEnqueueBarrier = kEntry<EnqueueBarrier>;
  table.clEnqueueWaitForEvents = kEntry<EnqueueWaitForEvents>;
}

}  // namespace encke::icd
