#include "cuda/runtime/api.h"

#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "cuda/runtime/state.h"

namespace encke::cudart {
namespace {

std::mutex api_mutex;
std::atomic<bool> has_unchecked_failure = false;
std::atomic<bool> has_unchecked_assertion = false;
std::atomic<bool> has_used_pool = false;
std::atomic<bool> is_forked_child = false;
thread_local cudaError_t last_error = cudaSuccess;

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* text;
};
#define ENCKE_ERROR_TEXT(name, value, text) {name, #name, text},
constexpr ErrorText kErrorTexts[] = {__ENCKE_ERRORS(ENCKE_ERROR_TEXT)};

ErrorText TextOf(cudaError_t code) {
  const auto* found = std::ranges::find(kErrorTexts, code, &ErrorText::code);
  static constexpr char kUnknown[] = "unrecognized error code";
  return found != std::end(kErrorTexts) ? *found : ErrorText{code, kUnknown, kUnknown};
}

cudaError_t AskedFor(cudaError_t code) {
  if (code != cudaSuccess) has_unchecked_failure = has_unchecked_assertion = false;
  return code;
}

// Launches may still be queued, and one of them may fail.
void FinishAtExit() {
  const std::unique_lock lock(api_mutex, std::try_to_lock);
  if (is_forked_child || !lock.owns_lock()) return;
  try {
    State::Get().commands.Finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its cause has been printed.
  }
  RequireFailuresChecked();
}

// Few programs call cudaDeviceReset, and the context would hold its device until the broker
// noticed. This runs after the program's own static destructors, which may still use it.
[[gnu::destructor]] void CloseContextAtExit() {
  const std::unique_lock lock(api_mutex, std::try_to_lock);
  if (has_used_pool && !is_forked_child && lock.owns_lock()) State::Get().commands.Reset();
}

}  // namespace

cudaError_t Api(absl::FunctionRef<void()> call) {
  if (is_forked_child) {
    std::fputs(
        "encke: a child of fork cannot use its parent's CUDA; fork before the first CUDA "
        "call, or start the child afresh\n",
        stderr);
    return last_error = cudaErrorInitializationError;
  }
  const std::lock_guard lock(api_mutex);
  cudaError_t result = cudaSuccess;
  const bool awaits_results = State::Get().host.awaits_device();
  try {
    call();
  } catch (const Error& error) {
    result = error.code;
    if (awaits_results) NoteMissedResult();
  } catch (const std::bad_alloc&) {
    result = cudaErrorMemoryAllocation;
  }
  if (State::Get().commands.connected() && !has_used_pool.exchange(true)) {
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
    std::atexit(FinishAtExit);
  }
  if (result != cudaSuccess && result != cudaErrorNotReady) last_error = result;
  return result;
}

const char* MessageOf(cudaError_t code) { return TextOf(code).text; }

void Say(absl::string_view text) {
  static std::atomic<size_t> latest = 0;
  const std::string line = absl::StrCat("encke: ", Printable(absl::StripSuffix(text, "\n")), "\n");
  const size_t hash = std::hash<std::string>()(line);
  if (latest.exchange(hash) != hash) std::fputs(line.c_str(), stderr);
}

void Stop(absl::string_view cause) {
  std::fflush(nullptr);
  Say(cause);
  std::_Exit(EXIT_FAILURE);
}

void NoteUncheckedFailure() { has_unchecked_failure = true; }

void NoteFailedAssertion() { has_unchecked_assertion = true; }

void NoteMissedResult() {
  if (has_unchecked_assertion) NoteUncheckedFailure();
}

void RequireFailuresChecked() {
  if (!has_unchecked_failure) return;
  Stop("a launch failed, and the program went on without asking why; its results would be wrong");
}

}  // namespace encke::cudart

using namespace encke::cudart;  // NOLINT(google-build-using-namespace): the API is global.

cudaError_t cudaPeekAtLastError() { return AskedFor(last_error); }
cudaError_t cudaGetLastError() { return AskedFor(std::exchange(last_error, cudaSuccess)); }
const char* cudaGetErrorName(cudaError_t error) { return TextOf(AskedFor(error)).name; }
const char* cudaGetErrorString(cudaError_t error) { return TextOf(AskedFor(error)).text; }
