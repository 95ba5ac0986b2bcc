#include "executor/serve.h"
#include "executor/opencl/backend.h"
#include "executor/opencl/devices.h"

int main(int argc, char** argv) {
  encke::executor::Main({.discover = encke::opencl::Discover, .open = encke::opencl::OpenBackend},
                        {argv, argv + argc});
}
