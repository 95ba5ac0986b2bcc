// Kernels, buffers, and the requests that describe a job or a launch.
#include "client/python/native/bindings.h"

namespace encke::python {
namespace {

using client::Request;
using client::Shape;
using RequestHandle = Handle<Request>;

template <typename T>
T Parse(const nb::bytes& bytes) {
  T message;
  if (!message.ParseFromString(std::string(bytes.c_str(), bytes.size())))
    Check(Invalid("the pickled kernel is damaged"));
  return message;
}

// Binds a setter of Request whose arguments Python can give as they are.
template <typename... Arguments>
auto Setter(Request& (Request::*set)(Arguments...)) {
  return [set](const RequestHandle& request, Arguments... arguments) {
    ((*request).*set)(arguments...);
  };
}

auto DurationSetter(Request& (Request::*set)(absl::Duration)) {
  return [set](const RequestHandle& request, double seconds) {
    ((*request).*set)(absl::Seconds(seconds));
  };
}

void BindArguments(nb::class_<RequestHandle>& request) {
  request.def("text", Setter(&Request::Text))
      .def("like", Setter(&Request::Like))
      .def("same", Setter(&Request::Same))
      .def("null", Setter(&Request::Null))
      .def("local_memory", Setter(&Request::LocalMemory))
      .def("zeros",
           [](const RequestHandle& self, const std::string& name, std::string dtype, Shape shape) {
             self->ZerosOf(name, {std::move(dtype), std::move(shape)});
           })
      .def("array",
           [](const RequestHandle& self, const std::string& name, const InBytes& bytes,
              std::string dtype, Shape shape, bool copy) {
             self->Arg(name, ArrayOf(bytes, {std::move(dtype), std::move(shape)}, copy));
           })
      .def("symbol",
           [](const RequestHandle& self, const std::string& name, const InBytes& bytes,
              std::string dtype) {
             self->Symbol(name, ArrayOf(bytes, {std::move(dtype)}, /*copy=*/true));
           })
      .def("buffer", [](const RequestHandle& self, const std::string& name,
                        const Handle<client::Buffer>& buffer) { self->Arg(name, *buffer); })
      .def("device_array", [](const RequestHandle& self, const std::string& name,
                              const Handle<client::DeviceArray>& array, uint64_t offset,
                              uint64_t size_bytes, std::string dtype, Shape shape) {
        self->Arg(name,
                  Check(array->View(offset, size_bytes, {std::move(dtype), std::move(shape)})));
      });
}

void BindOptions(nb::class_<RequestHandle>& request) {
  request.def("global_size", Setter(&Request::Global))
      .def("local_size", Setter(&Request::Local))
      .def("local_auto", Setter(&Request::LocalAuto))
      .def("global_offset", Setter(&Request::Offset))
      .def("grid", Setter(&Request::Grid))
      .def("block", Setter(&Request::Block))
      .def("shared_mem", Setter(&Request::SharedBytes))
      .def("size_by",
           [](const RequestHandle& self, int size, const std::string& expressions) {
             self->SizeBy(static_cast<Request::Size>(size), expressions);
           })
      .def("require", Setter(&Request::Require))
      .def("prefer", Setter(&Request::Prefer))
      .def("priority", Setter(&Request::Priority))
      .def("timeout", DurationSetter(&Request::Timeout))
      .def("device_timeout", DurationSetter(&Request::DeviceTimeout))
      .def("no_port", Setter(&Request::NoPort))
      .def("rdma_only", Setter(&Request::RdmaOnly))
      .def("repeat", Setter(&Request::Repeat))
      .def("detach", Setter(&Request::Detach))
      .def("batch", Setter(&Request::Batch))
      .def("keep", Setter(&Request::Keep))
      .def("only_named_outputs", Setter(&Request::OnlyNamedOutputs))
      .def("out", [](const RequestHandle& self,
                     const std::string& name) { self->Out(client::Output(name)); })
      .def("tag", [](const RequestHandle& self, const std::string& name,
                     const std::string& json) { self->Tag(name, FromJson<v1::Value>(json)); })
      .def("then", [](const RequestHandle& self, const RequestHandle& step) { self->Then(*step); })
      .def("variant", [](const RequestHandle& self, const std::string& name,
                         const RequestHandle& variant) { self->Variant(name, *variant); });
}

}  // namespace

void BindRequests(nb::module_& module) {
  nb::class_<client::Kernel>(module, "Kernel")
      .def("__init__",
           [](client::Kernel* self, const nb::bytes& source, const nb::bytes& prepared) {
             std::construct_at(self, Parse<v1::KernelSource>(source),
                               Parse<v1::PreparedKernel>(prepared));
           })
      .def_prop_ro("source",
                   [](const client::Kernel& kernel) {
                     return Message{{std::make_shared<client::Kernel>(kernel), &kernel.source()}};
                   })
      .def_prop_ro("prepared", [](const client::Kernel& kernel) {
        return Message{{std::make_shared<client::Kernel>(kernel), &kernel.prepared()}};
      });
  nb::class_<Handle<client::Buffer>>(module, "Buffer")
      .def_prop_ro("id", [](const Handle<client::Buffer>& buffer) { return buffer->id(); });
  nb::class_<RequestHandle> request(module, "Request");
  request
      .def("__init__",
           [](RequestHandle* self, const client::Kernel& kernel) {
             std::construct_at(self, Request(kernel));
           })
      .def("copy", [](const RequestHandle& self) { return RequestHandle(*self); })
      .def_static("sequence", [] { return RequestHandle(Request::Sequence()); });
  BindArguments(request);
  BindOptions(request);
}

}  // namespace encke::python
