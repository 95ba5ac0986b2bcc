// The parts of the module encke._core. encke/_core.pyi describes what Python sees.
#pragma once

#include <google/protobuf/util/json_util.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/status.h"
#include "client/client.h"
#include "client/python/native/calls.h"

namespace encke::python {

// A read-only view of a protobuf message, whose fields are its attributes.
struct Message {
  template <typename T>
  static Message Of(T message) {
    return {std::make_shared<const T>(std::move(message))};
  }

  std::shared_ptr<const google::protobuf::Message> message;
};

template <typename T>
T FromJson(const std::string& json) {
  T message;
  const auto status = google::protobuf::util::JsonStringToMessage(json, &message);
  if (!status.ok())
    Check(Invalid("that is no ", message.GetTypeName(), ": ", std::string(status.message())));
  return message;
}

void BindMessages(nb::module_& module);
void BindRequests(nb::module_& module);
void BindContexts(nb::module_& module);
void BindClient(nb::module_& module);

}  // namespace encke::python
