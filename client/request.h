// Describes a job: its kernel, launch, arguments, outputs and placement.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/time/time.h"
#include "client/array.h"
#include "client/buffer.h"
#include "client/device_array.h"
#include "client/kernel.h"
#include "encke/v1/job.pb.h"

namespace encke::client {

// A buffer to return, and where to put it.
struct Output {
  // Returns the buffer in the Result.
  explicit Output(std::string buffer) : name(std::move(buffer)) {}
  // Writes a .npy file if the name ends so, and otherwise raw bytes. The file is replaced only once
  // the job has succeeded and every output has arrived. A device or a pipe is written to instead.
  static Output ToFile(std::string buffer, std::filesystem::path path) {
    Output output(std::move(buffer));
    output.destination = std::move(path);
    return output;
  }
  // Writes to the caller's memory, which must have the buffer's size and outlive the Job.
  template <Elements Range>
  static Output Into(std::string buffer,
                     Range&& elements) requires std::ranges::borrowed_range<Range> {
    const auto bytes = std::as_writable_bytes(std::span(elements));
    Output output(std::move(buffer));
    output.destination = std::span(reinterpret_cast<char*>(bytes.data()), bytes.size());
    return output;
  }

  std::string name;
  std::variant<std::monostate, std::filesystem::path, std::span<char>> destination;
};

// The broker checks a request, when it is submitted.
//
//   Request(saxpy).Global({n}).Arg("a", 2.5).Arg("x", Array::View(x)).Arg("y", Array::View(y))
class Request {
 public:
  explicit Request(Kernel kernel);
  // Launches that are placed, and retried, as one job. Its arguments are arrays under any names,
  // which its steps take with Same.
  //
  //   Request::Sequence().Arg("u", start).Like("v", "u")
  //       .Then(Request(blur).Global({n}).Same("in", "u").Same("out", "v"))
  //       .Then(Request(sharpen).Global({n}).Same("in", "v").Same("out", "u"))
  static Request Sequence() { return {}; }
  // Adds a step to a sequence. Only its kernel, launch, arguments and symbols count.
  Request& Then(Request step);
  // Runs the launch, or all the steps, this many times in one job.
  Request& Repeat(uint64_t rounds);
  // The two buffers change places after each round, the last included. So what the last round
  // wrote to `second` is returned or kept as `first`.
  Request& Swap(const std::string& first, const std::string& second);
  // Adds another kernel that computes the same result, which the broker may run instead. Only its
  // kernel, launch, arguments, symbols and requirements count, and it inherits what it leaves out:
  // a parameter takes the job's argument of that name, or another with Same. It owns no buffers.
  //
  //   Request(plain).Global({n, n}).Arg("a", a).Variant("tiled", Request(tiled).Local({16, 16}))
  Request& Variant(const std::string& name, Request variant);
  // The job's kernels run only in the language in which they were written.
  Request& NoPort();

  // Give Global and perhaps Local, or Grid and Block.
  Request& Global(const Shape& size);
  Request& Local(const Shape& size);
  // The runtime chooses the local size, even if the kernel uses groups.
  Request& LocalAuto();
  Request& Grid(const Shape& size);
  Request& Block(const Shape& size);
  // OpenCL's global offset.
  Request& Offset(const Shape& origin);
  // CUDA's dynamic shared memory.
  Request& SharedBytes(uint64_t bytes);
  // For a kernel that is tuned: sizes as expressions of its parameters, such as "TILE,TILE".
  enum class Size { kGlobal, kLocal, kGrid, kBlock, kSharedBytes };
  Request& SizeBy(Size size, const std::string& expressions);
  Request& LocalMemoryBy(const std::string& name, const std::string& expression);

  // `name` is a parameter's name, or its position from "0". Setting it again replaces its value.
  template <typename Number>
  Request& Arg(const std::string& name, Number value) requires std::is_arithmetic_v<Number> {
    // The plus turns bool and the character types into int.
    if constexpr (std::is_floating_point_v<Number>) return Text(name, Shortest(value));
    return Text(name, std::to_string(+value));
  }
  // A buffer, an image, or a struct by value.
  Request& Arg(const std::string& name, Array array);
  // A buffer in the pool, which need not exist yet. The job waits for it.
  Request& Arg(const std::string& name, Buffer buffer);
  // Only for Context::Launch.
  Request& Arg(const std::string& name, DeviceArray array);
  // A scalar, or a vector's comma-separated components, which may start with a type: int32:5. It
  // may also be a sampler: linear,repeat,normalized.
  Request& Text(const std::string& name, const std::string& text);
  // A new buffer of this many of the parameter's elements.
  Request& Zeros(const std::string& name, const Shape& shape);
  // A new zeroed buffer of this type and shape.
  Request& ZerosOf(const std::string& name, const Layout& layout);
  // A new zeroed buffer with the type and shape of another argument.
  Request& Like(const std::string& name, const std::string& other);
  // The same memory as another argument.
  Request& Same(const std::string& name, const std::string& other);
  Request& LocalMemory(const std::string& name, uint64_t bytes);
  Request& Null(const std::string& name);
  // The value of a CUDA __constant__ variable.
  Request& Symbol(const std::string& name, Array value);

  // With no Out and no Keep, the Result holds every buffer that the kernel writes.
  Request& Out(Output output);
  // Returns no large buffer that Out does not name.
  Request& OnlyNamedOutputs();
  // What the kernel leaves in this buffer stays in the pool: see Job::Kept.
  Request& Keep(const std::string& name);
  // Kept buffers stay until they are dropped or the job is forgotten. Implied by Id and Detach.
  Request& Lasting();
  // Buffers come from other workers by RDMA, or the job fails.
  Request& RdmaOnly();

  // Selectors, such as kind=gpu,memory>=8GiB. Every Require holds; each Prefer is tried in turn.
  Request& Require(const std::string& selector);
  Request& Prefer(const std::string& selector);
  // Higher runs first.
  Request& Priority(int32_t priority);
  // Limits how long the kernel may run.
  Request& Timeout(absl::Duration limit);
  // Limits the wait while no device is eligible.
  Request& DeviceTimeout(absl::Duration limit);
  // Submitting an id again refers to the same job. Its outputs are kept for Client::Wait.
  Request& Id(const std::string& id);
  // The job outlives this client. Its Result comes once it is durable, and has no outputs: they
  // are kept for Client::Wait.
  Request& Detach();
  // Detaches the job, and adds it to the batch of this name. Tags describe it there.
  Request& Batch(const std::string& name);
  Request& Tag(const std::string& name, v1::Value value);
  // While no device can run the job, the callback is told why. It is called on one of the client's
  // threads, and must neither block nor use the client or its jobs.
  Request& OnBlocked(std::function<void(const std::string& reason)> callback);

 private:
  friend struct LaunchCommand;
  friend struct PreparedRequest;
  friend class TuningSearch;

  Request() = default;
  static std::string Shortest(float value);
  static std::string Shortest(double value);
  v1::Argument& ResetArgument(const std::string& name);

  // Unset for a sequence.
  std::optional<Kernel> kernel_;
  std::vector<Request> steps_;
  // Parallel to the variants in `submission_`.
  std::vector<Request> variants_;
  uint64_t rounds_ = 1;
  // Holds everything except the arrays' data.
  v1::Submission submission_;
  std::vector<std::pair<std::string, Array>> arrays_;
  std::vector<std::pair<std::string, Array>> symbols_;
  std::vector<std::pair<std::string, Buffer>> buffers_;
  std::vector<std::pair<std::string, DeviceArray>> device_arrays_;
  std::vector<Output> outputs_;
  bool lasting_ = false;
  bool only_named_outputs_ = false;
  std::function<void(const std::string&)> on_blocked_;
};

}  // namespace encke::client
