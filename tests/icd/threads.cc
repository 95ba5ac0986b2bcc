// An OpenCL program whose threads share one context, one program and one queue. Each holds its
// commands behind a user event, which a callback of another command sets. It exits with 0 if every
// value is right.
#include <CL/cl.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

constexpr int kThreads = 4;
constexpr int kRounds = 100;
constexpr size_t kCount = 256;
using Values = std::array<cl_int, kCount>;

std::atomic<int> buffers_freed = 0;

void Expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "wrong: %s\n", what);
  std::_Exit(1);
}

void Ok(cl_int code) { Expect(code == CL_SUCCESS, "a call's code"); }

struct Shared {
  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  cl_program program = nullptr;
};

void CL_CALLBACK OpenGate(cl_event /*event*/, cl_int status, void* gate) {
  Ok(status);
  Ok(clSetUserEventStatus(static_cast<cl_event>(gate), CL_COMPLETE));
  Ok(clReleaseEvent(static_cast<cl_event>(gate)));
}

void CL_CALLBACK CountFreed(cl_mem /*buffer*/, void* /*data*/) {
  ++buffers_freed;
  buffers_freed.notify_all();
}

void RunRound(const Shared& shared, cl_command_queue own, cl_kernel kernel, cl_int start) {
  Values values{};
  cl_mem buffer = clCreateBuffer(shared.context, 0, sizeof values, nullptr, nullptr);
  Ok(clSetMemObjectDestructorCallback(buffer, CountFreed, nullptr));
  Ok(clSetKernelArg(kernel, 0, sizeof(cl_mem), static_cast<const void*>(&buffer)));
  cl_event gate = clCreateUserEvent(shared.context, nullptr);
  cl_event launched = nullptr;
  cl_event filled = nullptr;
  Ok(clEnqueueNDRangeKernel(own, kernel, 1, nullptr, &kCount, nullptr, 1, &gate, &launched));
  Ok(clEnqueueFillBuffer(shared.queue, buffer, &start, sizeof start, 0, sizeof values, 0, nullptr,
                         &filled));
  Ok(clSetEventCallback(filled, CL_COMPLETE, OpenGate, gate));
  Ok(clReleaseEvent(filled));
  Ok(clEnqueueReadBuffer(shared.queue, buffer, CL_TRUE, 0, sizeof values, values.data(), 1,
                         &launched, nullptr));
  for (size_t i = 0; i < kCount; ++i)
    Expect(values[i] == start + static_cast<cl_int>(i), "a value");
  cl_ulong ended = 0;
  Ok(clGetEventProfilingInfo(launched, CL_PROFILING_COMMAND_END, sizeof ended, &ended, nullptr));
  Expect(ended > 0, "a launch's end");
  Ok(clReleaseEvent(launched));
  Ok(clReleaseMemObject(buffer));
}

void RunThread(const Shared& shared, int number) {
  cl_command_queue own =
      clCreateCommandQueue(shared.context, shared.device, CL_QUEUE_PROFILING_ENABLE, nullptr);
  cl_kernel kernel = clCreateKernel(shared.program, "count", nullptr);
  for (int round = 0; round < kRounds; ++round)
    RunRound(shared, own, kernel, number * 1000 + round);
  Ok(clFinish(own));
  Ok(clReleaseKernel(kernel));
  Ok(clReleaseCommandQueue(own));
}

}  // namespace

int main() {
  Shared shared;
  cl_platform_id platform = nullptr;
  Ok(clGetPlatformIDs(1, &platform, nullptr));
  Ok(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &shared.device, nullptr));
  shared.context = clCreateContext(nullptr, 1, &shared.device, nullptr, nullptr, nullptr);
  shared.queue = clCreateCommandQueue(shared.context, shared.device,
                                      CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
  const char* source =
      "kernel void count(global int* x) { x[get_global_id(0)] += get_global_id(0); }";
  shared.program = clCreateProgramWithSource(shared.context, 1, &source, nullptr, nullptr);
  Ok(clBuildProgram(shared.program, 0, nullptr, nullptr, nullptr, nullptr));
  {
    std::vector<std::jthread> threads(kThreads);
    int number = 0;
    for (std::jthread& thread : threads) thread = std::jthread(RunThread, shared, number++);
  }
  // The test's own timeout ends this wait if a buffer has leaked.
  for (int freed = 0; freed < kThreads * kRounds; freed = buffers_freed) buffers_freed.wait(freed);
}
