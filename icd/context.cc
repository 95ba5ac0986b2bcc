#include "icd/context.h"

#include <set>

#include "icd/pool.h"

namespace encke::icd {
namespace {

using ContextNotify = void(CL_CALLBACK*)(const char*, const void*, size_t, void*);

std::vector<cl_context_properties> CheckedProperties(const cl_context_properties* given) {
  std::vector<cl_context_properties> properties = CopyProperties(given);
  std::set<cl_context_properties> names;
  for (size_t i = 0; i + 1 < properties.size(); i += 2) {
    const cl_context_properties name = properties[i];
    Require((name == CL_CONTEXT_PLATFORM || name == CL_CONTEXT_INTEROP_USER_SYNC) &&
                names.insert(name).second,
            CL_INVALID_PROPERTY);
    Require(name != CL_CONTEXT_PLATFORM ||
                properties[i + 1] == reinterpret_cast<cl_context_properties>(ThePlatform()),
            CL_INVALID_PLATFORM);
  }
  return properties;
}

cl_context NewContext(std::vector<cl_context_properties> properties, ContextNotify notify,
                      void* data) {
  Require(notify != nullptr || data == nullptr, CL_INVALID_VALUE);
  const auto on_error = [notify, data](const std::string& cause) {
    if (notify != nullptr) notify(cause.c_str(), nullptr, 0, data);
  };
  return Publish(std::make_shared<Context>(std::move(properties), on_error));
}

cl_context CreateContext(const cl_context_properties* given, cl_uint count,
                         const cl_device_id* devices, ContextNotify notify, void* data) {
  auto properties = CheckedProperties(given);
  Require(count > 0, CL_INVALID_VALUE);
  RequireDevices(count, devices);
  return NewContext(std::move(properties), notify, data);
}

cl_context CreateContextFromType(const cl_context_properties* given, cl_device_type type,
                                 ContextNotify notify, void* data) {
  auto properties = CheckedProperties(given);
  Require(notify != nullptr || data == nullptr, CL_INVALID_VALUE);
  RequireDeviceOfType(type);
  return NewContext(std::move(properties), notify, data);
}

void GetContextInfo(cl_context handle, cl_context_info name, size_t capacity, void* value,
                    size_t* size) {
  const ContextPtr context = Find<Context>(handle);
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_CONTEXT_REFERENCE_COUNT:
      return answer.Give<cl_uint>(context->references());
    case CL_CONTEXT_NUM_DEVICES:
      return answer.Give<cl_uint>(1);
    case CL_CONTEXT_DEVICES:
      return answer.Give<cl_device_id>(TheDevice());
    case CL_CONTEXT_PROPERTIES:
      return answer.GiveList<cl_context_properties>(context->properties);
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

void SetContextDestructorCallback(cl_context handle, void(CL_CALLBACK* notify)(cl_context, void*),
                                  void* data) {
  const ContextPtr context = Find<Context>(handle);
  Require(notify != nullptr, CL_INVALID_VALUE);
  context->on_destruction.Add([=] { notify(handle, data); });
}

// Most programs exit without releasing their contexts, which would then hold their devices until
// the broker noticed. This runs after the program's own static destructors.
[[gnu::destructor]] void CloseContextsAtExit() {
  Catch([] {
    for (const std::shared_ptr<Object>& object : AllObjects()) {
      if (auto* context = dynamic_cast<Context*>(object.get())) context->scheduler.CloseAtExit();
    }
  });
}

}  // namespace

void RequireDeviceOfType(cl_device_type type) {
  constexpr cl_device_type kTypes = CL_DEVICE_TYPE_DEFAULT | CL_DEVICE_TYPE_CPU |
                                    CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR |
                                    CL_DEVICE_TYPE_CUSTOM;
  Require((type & kTypes) != 0, CL_INVALID_DEVICE_TYPE);
  const cl_device_type own = Pool::Get(CL_DEVICE_NOT_FOUND).device_type() | CL_DEVICE_TYPE_DEFAULT;
  Require((type & own) != 0, CL_DEVICE_NOT_FOUND);
}

void RequireDevices(cl_uint count, const cl_device_id* devices) {
  Require((count == 0) == (devices == nullptr), CL_INVALID_VALUE);
  for (cl_device_id device : std::span(devices, count)) {
    Require(device == TheDevice(), CL_INVALID_DEVICE);
  }
}

void AddContextCalls(cl_icd_dispatch& table) {
  table.clCreateContext = kEntry<CreateContext>;
  table.clCreateContextFromType = kEntry<CreateContextFromType>;
  table.clRetainContext = kEntry<Retain<Context>>;
  table.clReleaseContext = kEntry<Release<Context>>;
  table.clGetContextInfo = kEntry<GetContextInfo>;
  table.clSetContextDestructorCallback = kEntry<SetContextDestructorCallback>;
}

}  // namespace encke::icd
