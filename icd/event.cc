#include "icd/event.h"

#include "icd/queue.h"

namespace encke::icd {
namespace {

cl_event CreateUserEvent(cl_context context) {
  const auto event = std::make_shared<Event>(Find<Context>(context), nullptr, CL_COMMAND_USER);
  event->status = CL_SUBMITTED;
  return Publish(event);
}

void SetUserEventStatus(cl_event handle, cl_int status) {
  const EventPtr event = Find<Event>(handle);
  Require(event->type == CL_COMMAND_USER, CL_INVALID_EVENT);
  Require(status <= CL_COMPLETE, CL_INVALID_VALUE);
  event->context->scheduler.SetUserStatus(event, status);
}

void WaitForEvents(cl_uint count, const cl_event* handles) {
  bool failed = false;
  for (const EventPtr& event : FindEvents(count, handles)) {
    failed |= event->context->scheduler.Wait(event) != CL_COMPLETE;
  }
  Require(!failed, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
}

void GetEventInfo(cl_event handle, cl_event_info name, size_t capacity, void* value, size_t* size) {
  const EventPtr event = Find<Event>(handle);
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_EVENT_COMMAND_QUEUE:
      return answer.Give<cl_command_queue>(event->queue ? event->queue->handle() : nullptr);
    case CL_EVENT_CONTEXT:
      return answer.Give<cl_context>(event->context->handle());
    case CL_EVENT_COMMAND_TYPE:
      return answer.Give<cl_command_type>(event->type);
    case CL_EVENT_COMMAND_EXECUTION_STATUS:
      return answer.Give<cl_int>(event->context->scheduler.StatusOf(event));
    case CL_EVENT_REFERENCE_COUNT:
      return answer.Give<cl_uint>(event->references());
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

void GetEventProfilingInfo(cl_event handle, cl_profiling_info name, size_t capacity, void* value,
                           size_t* size) {
  const EventPtr event = Find<Event>(handle);
  Require(event->profiled && event->context->scheduler.StatusOf(event) == CL_COMPLETE,
          CL_PROFILING_INFO_NOT_AVAILABLE);
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_PROFILING_COMMAND_QUEUED:
      return answer.Give<cl_ulong>(event->times.queued);
    case CL_PROFILING_COMMAND_SUBMIT:
      return answer.Give<cl_ulong>(event->times.submitted);
    case CL_PROFILING_COMMAND_START:
      return answer.Give<cl_ulong>(event->times.started);
    case CL_PROFILING_COMMAND_END:
    case CL_PROFILING_COMMAND_COMPLETE:
      return answer.Give<cl_ulong>(event->times.ended);
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

void SetEventCallback(cl_event handle, cl_int status,
                      void(CL_CALLBACK* function)(cl_event, cl_int, void*), void* data) {
  const EventPtr event = Find<Event>(handle);
  Require(function != nullptr && status >= CL_COMPLETE && status <= CL_SUBMITTED, CL_INVALID_VALUE);
  event->context->scheduler.AddCallback(event, {status, function, data});
}

}  // namespace

std::vector<EventPtr> FindWaitList(const Context& context, cl_uint count, const cl_event* events) {
  Require((count == 0) == (events == nullptr), CL_INVALID_EVENT_WAIT_LIST);
  std::vector<EventPtr> found;
  for (cl_event handle : std::span(events, count)) {
    found.push_back(Find<Event>(handle, CL_INVALID_EVENT_WAIT_LIST));
    Require(found.back()->context.get() == &context, CL_INVALID_CONTEXT);
  }
  return found;
}

std::vector<EventPtr> FindEvents(cl_uint count, const cl_event* events) {
  Require(count > 0 && events != nullptr, CL_INVALID_VALUE);
  std::vector<EventPtr> found;
  for (cl_event handle : std::span(events, count)) {
    found.push_back(Find<Event>(handle));
    Require(found.back()->context == found.front()->context, CL_INVALID_CONTEXT);
  }
  return found;
}

void AddEventCalls(cl_icd_dispatch& table) {
  table.clCreateUserEvent = kEntry<CreateUserEvent>;
  table.clSetUserEventStatus = kEntry<SetUserEventStatus>;
  table.clWaitForEvents = kEntry<WaitForEvents>;
  table.clGetEventInfo = kEntry<GetEventInfo>;
  table.clGetEventProfilingInfo = kEntry<GetEventProfilingInfo>;
  table.clSetEventCallback = kEntry<SetEventCallback>;
  table.clRetainEvent = kEntry<Retain<Event>>;
  table.clReleaseEvent = kEntry<Release<Event>>;
}

}  // namespace encke::icd
