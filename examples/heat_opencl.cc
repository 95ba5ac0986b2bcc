// A plain OpenCL program, which knows nothing of the pool. It lets heat spread over a plate, and
// prints a checksum of the plate ten times on the way.
//
//   heat_opencl [SIDE [STEPS]]
#include <CL/cl.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr char kSource[] = R"(
kernel void spread(global const float* from, global float* to) {
  const int x = get_global_id(0), y = get_global_id(1), side = get_global_size(0);
  const int at = y * side + x;
  const bool edge = x == 0 || y == 0 || x == side - 1 || y == side - 1;
  to[at] = edge ? from[at]
                : (from[at - 1] + from[at + 1] + from[at - side] + from[at + side]) * 0.25f;
})";

void Check(cl_int code, const char* doing) {
  if (code == CL_SUCCESS) return;
  std::fprintf(stderr, "OpenCL error %d while %s\n", code, doing);
  std::exit(1);
}

// Calls one of the functions that return a handle, and take a place for their error.
auto Create(const char* doing, auto create, auto... arguments) {
  cl_int code = CL_SUCCESS;
  const auto handle = create(arguments..., &code);
  Check(code, doing);
  return handle;
}

uint64_t Checksum(const std::vector<float>& plate) {
  uint64_t sum = 0;
  for (const float value : plate) sum = sum * 31 + std::bit_cast<uint32_t>(value);
  return sum;
}

}  // namespace

int main(int argc, char** argv) {
  const size_t side = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 1024;
  const size_t steps = argc > 2 ? std::strtoul(argv[2], nullptr, 10) : 5000;
  std::vector<float> plate(side * side);
  for (size_t i = 0; i < plate.size(); ++i) plate[i] = static_cast<float>(i * i % 1009 + 1);
  const size_t bytes = plate.size() * sizeof(float);

  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  Check(clGetPlatformIDs(1, &platform, nullptr), "finding a platform");
  Check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), "finding a device");
  cl_context context =
      Create("making a context", clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  cl_command_queue queue = Create("making a queue", clCreateCommandQueue, context, device, 0);
  const char* source = kSource;
  cl_program program = Create("loading", clCreateProgramWithSource, context, 1, &source, nullptr);
  Check(clBuildProgram(program, 1, &device, "", nullptr, nullptr), "building");
  cl_kernel kernel = Create("finding the kernel", clCreateKernel, program, "spread");
  std::array<cl_mem, 2> plates{};
  for (cl_mem& one : plates) {
    one = Create("allocating", clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, bytes, plate.data());
  }

  const std::array<size_t, 2> size = {side, side};
  for (size_t step = 1; step <= steps; ++step) {
    for (cl_uint i = 0; i < 2; ++i) {
      Check(clSetKernelArg(kernel, i, sizeof(cl_mem), static_cast<const void*>(&plates[i])),
            "setting an argument");
    }
    Check(clEnqueueNDRangeKernel(queue, kernel, 2, nullptr, size.data(), nullptr, 0, nullptr,
                                 nullptr),
          "launching");
    std::swap(plates[0], plates[1]);
    if (step * 10 / steps == (step - 1) * 10 / steps) continue;
    Check(
        clEnqueueReadBuffer(queue, plates[0], CL_TRUE, 0, bytes, plate.data(), 0, nullptr, nullptr),
        "reading");
    std::printf("step %zu: %016lx\n", step, Checksum(plate));
    std::fflush(stdout);
  }
}
