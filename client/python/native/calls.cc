#include "client/python/native/calls.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include <atomic>
#include <mutex>

#include "base/text.h"
#include "client/context.h"
#include "client/internal/contexts/host_bytes.h"
#include "client/internal/memory.h"

namespace encke::python {
namespace {

constexpr absl::Duration kSignalCheckInterval = absl::Milliseconds(50);

std::atomic<bool> forked = false;

}  // namespace

nb::object ExceptionFor(const absl::Status& status) {
  const std::optional<v1::Failure::Kind> kind = client::FailureKindOf(status);
  return nb::module_::import_("encke.errors")
      .attr("from_status")(absl::StatusCodeToString(status.code()), ValidUtf8(status.message()),
                           kind ? v1::Failure::Kind_Name(*kind) : "");
}

void Check(const absl::Status& status) {
  if (status.ok()) return;
  const nb::object exception = ExceptionFor(status);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

void WatchForFork() {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(nullptr, nullptr, [] { forked = true; }); });
}

bool IsForked() { return forked.load(std::memory_order_relaxed); }

absl::Status ForkedError() {
  return absl::FailedPreconditionError(
      "this process was forked from one that had connected to a pool, so it can use none. Start it "
      "with multiprocessing.get_context(\"spawn\"), to which kernels can be passed, or use "
      "threads");
}

absl::Status ClosedError() {
  return absl::FailedPreconditionError(
      "the pool has been closed, and with it went its arrays and the large results of `submit`; "
      "use them inside the `with` block");
}

bool AwaitInSteps(absl::FunctionRef<bool(absl::Time)> done_by,
                  std::optional<double> timeout_seconds) {
  const absl::Time deadline =
      timeout_seconds ? After(absl::Seconds(*timeout_seconds)) : absl::InfiniteFuture();
  while (true) {
    {
      const nb::gil_scoped_release released;
      if (done_by(std::min(deadline, After(kSignalCheckInterval)))) return true;
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (Now() >= deadline) return false;
  }
}

client::Array ArrayOf(const InBytes& bytes, client::Layout layout, bool copy) {
  const std::span given(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!copy) return {std::move(layout), given};
  const std::shared_ptr<char> memory = Check(client::AllocateBytes(given.size()));
  std::optional<nb::gil_scoped_release> released;
  if (given.size() > client::kMaxInlineMoveBytes) released.emplace();
  client::CopyBytes(given, {memory.get(), given.size()});
  return {std::move(layout), std::span<const char>(memory.get(), given.size()), memory};
}

nb::tuple ToPython(const client::Array& array) {
  const std::span<const char> bytes = Check(array.As<char>());
  auto kept = std::make_unique<client::Array>(array);
  const nb::capsule owner(kept.get(),
                          [](void* held) noexcept { delete static_cast<client::Array*>(held); });
  const client::Layout& layout = kept.release()->layout();
  // Nothing else reads an output's memory, so the program may change it.
  const nb::ndarray<nb::numpy, uint8_t> shown(const_cast<char*>(bytes.data()), {bytes.size()},
                                              owner);
  return nb::make_tuple(shown, layout.dtype, layout.shape, layout.fortran_order);
}

}  // namespace encke::python
