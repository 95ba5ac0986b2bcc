// The work of bench/bench.cc through StarPU, in this process. It prints the same figures.
#include <starpu.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

namespace {

constexpr char kSource[] = R"(
__kernel void add_one(__global const int* a, __global int* c) {
  const size_t i = get_global_id(0);
  c[i] = a[i] + 1;
})";

// Global, since StarPU passes the codelet only its buffers.
starpu_opencl_program program;

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "starpu_peer: %s\n", what);
  std::_Exit(1);
}

void Launch(void* buffers[], void* /*argument*/) {
  static cl_kernel kernel = nullptr;
  static cl_command_queue queue = nullptr;
  if (kernel == nullptr) {
    const int device = starpu_worker_get_devid(starpu_worker_get_id());
    Require(starpu_opencl_load_kernel(&kernel, &queue, &program, "add_one", device) == CL_SUCCESS,
            "cannot load the kernel");
  }
  for (cl_uint i = 0; i < 2; ++i) {
    const uintptr_t memory = STARPU_VECTOR_GET_DEV_HANDLE(buffers[i]);
    clSetKernelArg(kernel, i, sizeof memory, &memory);
  }
  const size_t count = STARPU_VECTOR_GET_NX(buffers[0]);
  clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &count, nullptr, 0, nullptr, nullptr);
  clFinish(queue);
}

// Returns each job's time, from its input on the host to its result there, in ascending order.
std::vector<double> TimeJobs(starpu_codelet& codelet, uint32_t elements, int jobs) {
  std::vector<int> a(elements);
  std::vector<int> c(elements);
  starpu_data_handle_t given = nullptr;
  starpu_data_handle_t sums = nullptr;
  for (auto [handle, data] : {std::pair{&given, a.data()}, {&sums, c.data()}}) {
    starpu_vector_data_register(handle, STARPU_MAIN_RAM, reinterpret_cast<uintptr_t>(data),
                                elements, sizeof(int));
  }
  std::vector<double> seconds;
  // The first jobs build the kernel and calibrate StarPU's model.
  const int untimed = 12;
  for (int job = -untimed; job < jobs; ++job) {
    starpu_data_acquire(given, STARPU_W);
    std::iota(a.begin(), a.end(), job);
    const auto start = std::chrono::steady_clock::now();
    starpu_data_release(given);
    Require(starpu_task_insert(&codelet, STARPU_R, given, STARPU_W, sums, 0) == 0,
            "no worker can run the kernel");
    starpu_data_acquire(sums, STARPU_R);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    if (job >= 0) seconds.push_back(took.count());
    Require(std::ranges::equal(a, c, [](int one, int sum) { return sum == one + 1; }),
            "a job gave a wrong result");
    starpu_data_release(sums);
  }
  starpu_data_unregister(given);
  starpu_data_unregister(sums);
  std::ranges::sort(seconds);
  return seconds;
}

}  // namespace

int main(int argc, char** argv) {
  const bool quick = argc > 1 && std::string(argv[1]) == "--quick";
  Require(starpu_init(nullptr) == 0, "StarPU does not start");
  Require(starpu_opencl_load_opencl_from_string(kSource, &program, nullptr) == 0,
          "cannot build the kernel");
  starpu_perfmodel model{};
  model.type = STARPU_HISTORY_BASED;
  model.symbol = "add_one";
  starpu_codelet codelet{};
  codelet.opencl_funcs[0] = Launch;
  codelet.nbuffers = 2;
  codelet.modes[0] = STARPU_R;
  codelet.modes[1] = STARPU_W;
  codelet.model = &model;
  const std::vector<double> small = TimeJobs(codelet, 1024, quick ? 500 : 3000);
  const std::vector<double> bulk = TimeJobs(codelet, 16 << 20, quick ? 3 : 9);
  std::printf(R"({"p50_us": %f, "p99_us": %f, "jobs_per_s": %f, "bulk_ms": %f})"
              "\n",
              1e6 * small[small.size() / 2], 1e6 * small[small.size() * 99 / 100],
              static_cast<double>(small.size()) / std::accumulate(small.begin(), small.end(), 0.0),
              1e3 * bulk[bulk.size() / 2]);
  starpu_opencl_unload_opencl(&program);
  starpu_shutdown();
}
