// What all the bindings need to call the client core from Python: errors, waits that release the
// GIL and end at Ctrl-C, and safety in a forked process.
//
// No thread of the core ever takes the GIL or owns a Python object, so none can deadlock with
// Python or outlive it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <future>
#include <memory>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/thread_pool.h"
#include "client/array.h"

namespace encke::python {

namespace nb = nanobind;

using InBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OutBytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// The package's exception for a status that is not OK.
nb::object ExceptionFor(const absl::Status& status);
// Raises that exception, unless the status is OK.
void Check(const absl::Status& status);
template <typename T>
T Check(absl::StatusOr<T> value) {
  Check(value.status());
  return *std::move(value);
}

// Call this before the core starts a thread. A child that is forked afterwards has none of them.
void WatchForFork();
bool IsForked();
absl::Status ForkedError();
absl::Status ClosedError();

// Owns an object of the core. In a forked child its mutexes may be locked for ever, so there it can
// be neither used nor destroyed.
template <typename T>
class Handle {
 public:
  explicit Handle(T value) : value_(std::make_shared<T>(std::move(value))) {}
  Handle(Handle&&) noexcept = default;
  ~Handle() {
    // Reusing the storage ends the pointer's life without running its destructor.
    if (IsForked()) std::construct_at(&value_);
  }

  // The copy keeps the object alive while the GIL is released, when another thread may close this.
  std::shared_ptr<T> Share() const {
    if (IsForked()) Check(ForkedError());
    if (!value_) Check(ClosedError());
    return value_;
  }
  T& operator*() const { return *Share(); }
  T* operator->() const { return Share().get(); }
  bool closed() const { return !value_; }

  void Close() {
    if (IsForked()) return;
    std::shared_ptr<T> last = std::move(value_);
    const nb::gil_scoped_release released;
    last.reset();
  }

 private:
  std::shared_ptr<T> value_;
};

// Calls `done_by` without the GIL, with deadlines that are near, until it returns true. Between the
// calls it runs Python's signal handlers, and raises what they do. Returns false at the timeout.
bool AwaitInSteps(absl::FunctionRef<bool(absl::Time)> done_by,
                  std::optional<double> timeout_seconds = {});

// For a call that takes no deadline. After Ctrl-C it goes on unobserved, so it must own all it
// uses.
template <typename Call>
auto OnOwnThread(Call call) {
  const auto promise = std::make_shared<std::promise<decltype(call())>>();
  auto outcome = promise->get_future();
  StartThreadWithoutSignals([call = std::optional(std::move(call)), promise]() mutable {
    auto result = (*call)();
    // Otherwise the call's client could stay open after the caller has closed it.
    call.reset();
    promise->set_value(std::move(result));
  }).detach();
  AwaitInSteps([&](absl::Time until) {
    return outcome.wait_for(absl::ToChronoNanoseconds(until - Now())) == std::future_status::ready;
  });
  return Check(outcome.get());
}

// Unless it is copied, the caller must keep `bytes` alive for as long as the Array is in use.
client::Array ArrayOf(const InBytes& bytes, client::Layout layout, bool copy);
// A tuple of the bytes, which are not copied, the type, the shape, and whether it is Fortran's
// order.
nb::tuple ToPython(const client::Array& array);

}  // namespace encke::python
