// Contexts, their arrays, and commands that can be issued again after another has failed.
#include "base/text.h"
#include "client/python/native/bindings.h"

namespace encke::python {
namespace {

using client::Context;
using client::DeviceArray;
using client::Event;
using ContextHandle = Handle<Context>;
using DeviceArrayHandle = Handle<DeviceArray>;

// It keeps its own event, so that Ctrl-C cannot come between issuing it and remembering that.
struct Command {
  std::function<absl::StatusOr<Event>(Context&)> issue;
  std::optional<Event> event;
};
using CommandHandle = Handle<Command>;

// Returns the context once its next call will not block.
std::shared_ptr<Context> WithRoom(const ContextHandle& handle) {
  std::shared_ptr<Context> context = handle.Share();
  if (!context->AwaitRoom(absl::InfinitePast())) {
    AwaitInSteps([&](absl::Time until) { return context->AwaitRoom(until); });
  }
  return context;
}

CommandHandle CommandThat(std::function<absl::StatusOr<Event>(Context&)> issue) {
  return CommandHandle(Command{std::move(issue)});
}

void BindCommandMakers(nb::class_<CommandHandle>& command) {
  command
      .def_static("launch",
                  [](const Handle<client::Request>& request) {
                    return CommandThat([launch = request.Share()](Context& context) {
                      return context.Launch(*launch);
                    });
                  })
      .def_static("write",
                  [](const DeviceArrayHandle& array, uint64_t offset, const InBytes& bytes) {
                    return CommandThat([to = Check(array->View(offset, bytes.size())),
                                        values = ArrayOf(bytes, {}, /*copy=*/true)](
                                           Context& context) { return context.Write(to, values); });
                  })
      // The caller keeps `bytes` alive until the command has ended, or the context is closed.
      .def_static(
          "read",
          [](const DeviceArrayHandle& array, uint64_t offset, const OutBytes& bytes) {
            const std::span into(reinterpret_cast<char*>(bytes.data()), bytes.size());
            return CommandThat([from = Check(array->View(offset, bytes.size())),
                                into](Context& context) { return context.ReadInto(from, into); });
          })
      .def_static("copy",
                  [](const DeviceArrayHandle& source, uint64_t source_offset,
                     const DeviceArrayHandle& target, uint64_t target_offset, uint64_t size_bytes) {
                    return CommandThat([from = Check(source->View(source_offset, size_bytes)),
                                        to = Check(target->View(target_offset, size_bytes))](
                                           Context& context) { return context.Copy(from, to); });
                  })
      .def_static("fill", [](const DeviceArrayHandle& array, uint64_t offset, uint64_t size_bytes,
                             const nb::bytes& pattern) {
        return CommandThat([to = Check(array->View(offset, size_bytes)),
                            bytes = std::string(pattern.c_str(), pattern.size())](
                               Context& context) { return context.FillBytes(to, "", bytes); });
      });
}

nb::tuple ReportOf(const CommandHandle& command) {
  const Event& event = command->event.value();
  const Event::Report report = event.report();
  const Event::DeviceTimes times = event.device_times().value_or(Event::DeviceTimes{});
  return nb::make_tuple(report.device, report.attempts, ValidUtf8(report.printed),
                        static_cast<double>(times.end_ns - times.start_ns) * 1e-9);
}

void BindCommands(nb::module_& module) {
  nb::class_<CommandHandle> command(module, "Command");
  BindCommandMakers(command);
  command
      .def("issue",
           [](const CommandHandle& self, const ContextHandle& context) {
             const std::shared_ptr<Context> open = WithRoom(context);
             self->event = Check(self->issue(*open));
           })
      .def_prop_ro("issued", [](const CommandHandle& self) { return self->event.has_value(); })
      .def("reset", [](const CommandHandle& self) { self->event.reset(); })
      .def("release", [](const CommandHandle& self) { self->issue = nullptr; })
      .def("outcome",
           [](const CommandHandle& self) -> nb::object {
             const std::optional<Event>& event = self->event;
             if (!event || !event->done()) return nb::bool_(false);
             const absl::Status status = event->Wait();
             return status.ok() ? nb::bool_(true) : ExceptionFor(status);
           })
      .def("wait",
           [](const CommandHandle& self, double timeout_seconds) {
             const std::optional<Event> event = self->event;
             const auto ended = [&](absl::Time until) {
               return !event || event->Wait(until).ok() || event->done();
             };
             return AwaitInSteps(ended, timeout_seconds);
           })
      .def("cancel",
           [](const CommandHandle& self) {
             if (const std::optional<Event>& event = self->event) event->Cancel();
           })
      .def("report", ReportOf);
}

}  // namespace

void BindContexts(nb::module_& module) {
  const nb::class_<DeviceArrayHandle> device_array(module, "DeviceArray");
  nb::class_<ContextHandle>(module, "Context")
      .def_prop_ro("id", [](const ContextHandle& self) { return self->id(); })
      .def("state",
           [](const ContextHandle& self) {
             const client::ContextStatistics now = self->statistics();
             return nb::make_tuple(now.device, now.blocked, now.failed_connections);
           })
      .def("zeros",
           [](const ContextHandle& self, uint64_t size_bytes) {
             return DeviceArrayHandle(Check(WithRoom(self)->Zeros({}, size_bytes)));
           })
      .def("upload",
           [](const ContextHandle& self, const InBytes& bytes) {
             const std::shared_ptr<Context> context = WithRoom(self);
             const client::Array values = ArrayOf(bytes, {}, /*copy=*/false);
             absl::StatusOr<DeviceArray> array;
             {
               const nb::gil_scoped_release released;
               array = context->Upload(values);
             }
             return DeviceArrayHandle(Check(std::move(array)));
           })
      .def("resume", [](const ContextHandle& self) { Check(self->Resume()); })
      .def("close", &ContextHandle::Close);
  BindCommands(module);
}

}  // namespace encke::python
