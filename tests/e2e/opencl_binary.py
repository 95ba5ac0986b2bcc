"""Builds OpenCL C for the first device, as a vendor's offline compiler does.

usage: opencl_binary.py SOURCE BINARY [OPTIONS]
"""

import subprocess
import sys
from ctypes import CDLL, byref, c_char_p, c_size_t, c_ulong, c_void_p, create_string_buffer, pointer
from pathlib import Path

ALL_DEVICES, BINARY_SIZES, BINARIES = 0xFFFFFFFF, 0x1165, 0x1166


def prebuild(pool, source, target, *options, environment=None):
    command = [sys.executable, __file__, source, target, *options]
    environment = pool.environment | (environment or {})
    subprocess.run(command, env=environment, cwd=pool.folder, check=True, timeout=120)


def main(source, target, *options):
    cl = CDLL("libOpenCL.so.1")
    cl.clCreateContext.restype = cl.clCreateProgramWithSource.restype = c_void_p
    platform, device, size, word = c_void_p(), c_void_p(), c_size_t(), c_size_t(8)
    assert cl.clGetPlatformIDs(1, byref(platform), None) == 0
    assert cl.clGetDeviceIDs(platform, c_ulong(ALL_DEVICES), 1, byref(device), None) == 0
    context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
    text = c_char_p(Path(source).read_bytes())
    program = c_void_p(cl.clCreateProgramWithSource(context, 1, byref(text), None, None))
    assert cl.clBuildProgram(program, 0, None, " ".join(options).encode(), None, None) == 0
    assert cl.clGetProgramInfo(program, BINARY_SIZES, word, byref(size), None) == 0
    binary = create_string_buffer(size.value)
    assert cl.clGetProgramInfo(program, BINARIES, word, byref(pointer(binary)), None) == 0
    Path(target).write_bytes(binary.raw)


if __name__ == "__main__":
    main(*sys.argv[1:])
