"""OpenCL programs that test_opencl.py runs under `encke exec`. Each checks its own results.

usage: opencl_programs.py NAME [ARGUMENT]...
"""

import ctypes
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

FLAGS = cl.mem_flags
STATUS = cl.command_execution_status
ADD = "kernel void add(global int* x, int n) { x[get_global_id(0)] += n; }"
equal = np.testing.assert_array_equal
rng = np.random.default_rng(22)

context = cl.Context(dev_type=cl.device_type.ALL)
(device,) = context.devices
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)


def unbuilt(source):
    """Without PyOpenCL's cache and options."""
    return cl._cl._Program(context, source)


def build(source, options=""):
    program = unbuilt(source) if isinstance(source, str) else source
    program._build(options.encode(), None)
    return program


def binaries_of(program):
    return program.get_info(cl.program_info.BINARIES)


def log_of(program):
    return program.get_build_info(device, cl.program_build_info.LOG)


def upload(values, flags=FLAGS.COPY_HOST_PTR):
    return cl.Buffer(context, flags, hostbuf=values)


def read(buffer, dtype=np.int32):
    values = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
    cl.enqueue_copy(queue, values, buffer)
    return values


def run(program, name, size, *arguments, **options):
    values = [np.int32(one) if isinstance(one, int) else one for one in arguments]
    return cl.Kernel(program, name)(queue, (size,), None, *values, **options)


def values_of(program, count=1):
    """What the kernel `k` writes."""
    out = cl.Buffer(context, FLAGS.WRITE_ONLY, 4 * count)
    run(program, "k", 1, out)
    return list(read(out))


def fails_with(code, call, *arguments, **options):
    with pytest.raises(cl.Error) as caught:
        call(*arguments, **options)
    assert caught.value.code == getattr(cl.status_code, code), caught.value


def rectangles_match_numpy():
    def box(shape, sizes):
        origin = [
            int(rng.integers(whole - size + 1)) for whole, size in zip(shape, sizes, strict=True)
        ]
        places = tuple(slice(at, at + size) for at, size in zip(origin, sizes, strict=True))
        return places, origin[::-1], (shape[2], shape[1] * shape[2])

    model, host = (rng.integers(0, 256, shape, np.uint8) for shape in [(4, 6, 10), (5, 4, 12)])
    buffer = upload(model)
    for _ in range(200):
        sizes = [int(rng.integers(1, most + 1)) for most in (4, 4, 10)]
        (here, origin, pitches), (there, other, other_pitches) = (
            box(shape, sizes) for shape in (model.shape, host.shape)
        )
        words = {"buffer_origin": origin, "host_origin": other, "region": sizes[::-1]}
        words |= {"buffer_pitches": pitches, "host_pitches": other_pitches}
        host[there] = rng.integers(0, 256, sizes)
        cl.enqueue_copy(queue, buffer, host, **words)
        model[here] = host[there]
        target, target_origin, _ = box(model.shape, sizes)
        touched = np.zeros(model.shape, bool)
        touched[here] = True
        copy = {"src_origin": origin, "dst_origin": target_origin, "region": sizes[::-1]}
        copy |= {"src_pitches": pitches, "dst_pitches": pitches}
        if touched[target].any():
            fails_with("MEM_COPY_OVERLAP", cl.enqueue_copy, queue, buffer, buffer, **copy)
        else:
            cl.enqueue_copy(queue, buffer, buffer, **copy)
            model[target] = model[here]
        expected = host.copy()
        expected[there] = model[target]
        cl.enqueue_copy(queue, host, buffer, **words | {"buffer_origin": target_origin})
        equal(host, expected)
    equal(read(buffer, np.uint8), model.ravel())


def a_write_waits_for_the_read_that_fills_its_memory():
    first, second = upload(np.zeros(1 << 16, np.int32)), upload(np.zeros(1 << 16, np.int32))
    staging = np.zeros(1 << 16, np.int32)
    run(build(ADD), "add", staging.size, first, 7)
    pending = [cl.enqueue_copy(queue, staging, first, is_blocking=False)]
    pending.append(cl.enqueue_copy(queue, second, staging, is_blocking=False))
    equal(read(second), 7)


def a_blocking_write_ends_the_reads_before_it():
    buffer, got = upload(np.full(4, 7, np.int32)), np.zeros(4, np.int32)
    pending = cl.enqueue_copy(queue, got, buffer, is_blocking=False)
    # PyOpenCL would ask for the write's event, which C programs seldom do.
    library, words = ctypes.CDLL("libOpenCL.so.1"), np.ones(4, np.int32)
    arguments = (queue.int_ptr, buffer.int_ptr, 1, 0, 16, words.ctypes.data, 0, 0, 0)
    assert library.clEnqueueWriteBuffer(*map(ctypes.c_void_p, arguments)) == 0
    equal(got, 7)
    pending.wait()


def maps_and_sub_buffers_share_their_parents_bytes():
    values = np.arange(4096, dtype=np.int32)
    whole = upload(values, FLAGS.USE_HOST_PTR)
    part = whole.get_sub_region(4096, 4096)
    run(build(ADD), "add", 1024, part, 5)
    both = cl.map_flags.READ | cl.map_flags.WRITE
    mapped, _ = cl.enqueue_map_buffer(queue, part, both, 8, (2,), np.int32)
    assert mapped.ctypes.data == values[1026:].ctypes.data
    equal(mapped, [1031, 1032])
    mapped[:] = -1
    mapped.base.release(queue)
    equal(read(whole)[[1023, 1024, 1026, 1027, 2047, 2048]], [1023, 1029, -1, -1, 2052, 2048])
    fails_with("MISALIGNED_SUB_BUFFER_OFFSET", whole.get_sub_region, 4, 4)


def user_events_hold_commands_back():
    buffer, late = upload(np.zeros(4, np.int32)), np.zeros(4, np.int32)
    other = cl.CommandQueue(context)
    gate = cl.UserEvent(context)
    written = cl.enqueue_copy(other, buffer, late, wait_for=[gate], is_blocking=False)
    behind = cl.enqueue_marker(other)
    equal(read(buffer), 0)
    assert behind.command_execution_status == STATUS.QUEUED
    called = threading.Event()
    written.set_callback(STATUS.COMPLETE, lambda _: called.set())
    late[:] = 3
    gate.set_status(STATUS.COMPLETE)
    assert called.wait(120)
    equal(read(buffer), 3)
    failing = cl.UserEvent(context)
    dropped = run(build(ADD), "add", 4, buffer, 1, wait_for=[failing])
    failing.set_status(-5)
    fails_with("EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST", dropped.wait)
    equal(read(buffer), 3)


def profiled_commands_follow_each_other():
    values = np.zeros(1 << 20, np.int32)
    buffer, program = upload(values), build(ADD)
    events = []
    for _ in range(5):
        events.append(cl.enqueue_copy(queue, buffer, values, is_blocking=False))
        events += [run(program, "add", values.size, buffer, 1), cl.enqueue_marker(queue)]
    queue.finish()
    previous_end = 0
    for times in (event.profile for event in events):
        assert times.queued <= times.submit <= times.start < times.end
        assert previous_end <= times.start
        previous_end = times.end


def a_filled_image_is_as_a_kernel_would_write_it():
    program = build(
        """#define PAINT(name, type) kernel void name(write_only image2d_t to, type colour) { \\
             write_image##name(to, (int2)(1, 1), colour); }
           PAINT(f, float4) PAINT(i, int4) PAINT(ui, uint4)"""
    )
    colours = {"f": np.float32([0.3, -0.7, 1.5, 3e-6]), "i": np.int32([-200, 70000, -3, 5])}
    colours["ui"] = np.uint32([300, 70000, 3, 5])
    formats = cl.get_supported_image_formats(context, FLAGS.READ_WRITE, cl.mem_object_type.IMAGE2D)
    assert len(formats) >= 11
    for form in formats:
        name = cl.channel_type.to_string(form.channel_data_type)
        kind = {"SIGNED": "i", "UNSIGNED": "ui"}.get(name.partition("_")[0], "f")
        pixels = []
        for by_kernel in (True, False):
            image = cl.Image(context, FLAGS.READ_WRITE, form, shape=(3, 2))
            if by_kernel:
                run(program, kind, 1, image, colours[kind])
            else:
                cl.enqueue_fill_image(queue, image, colours[kind], (1, 0), (1, 2))
            pixels.append(np.empty(image.element_size, np.uint8))
            cl.enqueue_copy(queue, pixels[-1], image, origin=(1, 1), region=(1, 1))
        equal(*pixels, str(form))


def images_keep_their_channels_order_and_pitch():
    program = build(
        """kernel void k(read_only image2d_t from, sampler_t how, global float4* to) {
             *to = read_imagef(from, how, (int2)(9, 1)); }"""
    )
    padded = rng.integers(0, 256, (2, 5, 4), np.uint8)
    form = cl.ImageFormat(cl.channel_order.BGRA, cl.channel_type.UNORM_INT8)
    image = cl.Image(context, FLAGS.COPY_HOST_PTR, form, (3, 2), (20,), hostbuf=padded)
    sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    out = cl.Buffer(context, FLAGS.WRITE_ONLY, 16)
    run(program, "k", 1, image, sampler, out)
    equal(np.round(read(out, np.float32) * 255), padded[1, 2, [2, 1, 0, 3]])


def headers_come_from_the_programs_host():
    Path("my headers").mkdir(exist_ok=True)
    Path("my headers/first.h").write_bytes(b'\xef\xbb\xbf#include "second.h"\r\n#define A 1\r\n')
    Path("my headers/second.h").write_text("#define B 2\n")
    Path("named.h").write_text("#define C 3\n")
    source = """#include <first.h>
                #include NAMED
                kernel void k(global int* out) { *out = A + B * 10 + C * 100 + D * 1000; }"""
    options = r'-I "my headers" -D NAMED=\"named.h\" -D D="(2 + 2)" -cl-mad-enable'
    assert values_of(build(source, options)) == [4321]
    fails_with("INVALID_BUILD_OPTIONS", build, ADD, "-Xclang -load")


def sources_see_the_device_that_the_program_was_told_of():
    assert (device.vendor, device.type) == ("Encke", cl.device_type.GPU)
    assert all(name.startswith("cl_khr_") for name in device.extensions.split())
    source = """kernel void k(global int* out) {
                  out[0] = __OPENCL_VERSION__;
                #if defined(POCL_DEVICE_ADDRESS_BITS) || defined(__clang__) || !defined(cl_khr_fp64)
                  out[0] = -1;
                #endif
                }"""
    assert values_of(build(source)) == [120]


def build_logs_come_back():
    broken = unbuilt("\nkernel void k(global int* out) { *out = missing; }")
    fails_with("BUILD_PROGRAM_FAILURE", build, broken)
    assert "kernel.cl:2" in log_of(broken)
    assert "missing" in log_of(broken)
    undefined = "int elsewhere(void); kernel void k(global int* out) { *out = elsewhere(); }"
    fails_with("BUILD_PROGRAM_FAILURE", build, undefined)
    warned = "#warning careful\n" + ADD
    assert "careful" in log_of(build(warned))
    fails_with("BUILD_PROGRAM_FAILURE", build, warned, "-Werror")
    assert values_of(build("kernel void k(global int* out) { *out = 1; }")) == [1]


def the_device_compiles_what_clang_cannot():
    # Only PoCL's own header declares this function.
    program = build("kernel void k(global int* out) { *out = _cl_clz(1); }")
    assert program.get_info(cl.program_info.KERNEL_NAMES) == "k"
    assert values_of(program) == [31]


def objects_link_and_keep_their_static_functions_apart():
    header = unbuilt("int twice(int x);")
    main = unbuilt(
        """#include "lib/twice.h"
           static int own(void) { return 20; }
           kernel void k(global int* out) { *out = twice(own()); }"""
    )
    helper = unbuilt("static int own(void) { return 2; } int twice(int x) { return own() * x; }")
    main.compile(b"", None, [("lib/twice.h", header)])
    helper.compile(b"", None, [])
    library = cl._cl._Program.link(context, [helper], b"-create-library", None)
    linked = cl._cl._Program.link(context, [library, main], b"", None)
    assert values_of(linked) == [40]
    assert values_of(build(cl._cl._Program(context, [device], binaries_of(linked)))) == [40]
    fails_with("LINK_PROGRAM_FAILURE", cl._cl._Program.link, context, [main], b"", None)


def a_damaged_binary_is_refused():
    (binary,) = binaries_of(build(ADD))
    for damaged in (binary[:-1], binary.replace(b"+= n", b"-= n"), b"\x7fELF from another runtime"):
        fails_with("INVALID_BINARY", cl._cl._Program, context, [device], [damaged])


def mistakes_get_their_codes_and_spoil_nothing():
    buffer = upload(np.zeros(8, np.int32))
    kernel = cl.Kernel(build(ADD), "add")
    launch = cl.enqueue_nd_range_kernel
    fails_with("INVALID_KERNEL_ARGS", launch, queue, kernel, (8,), None)
    fails_with("INVALID_ARG_SIZE", kernel.set_arg, 1, np.int64(1))
    fails_with("INVALID_MEM_OBJECT", kernel.set_arg, 0, np.int64(1))
    kernel.set_args(buffer, np.int32(1))
    fails_with("INVALID_WORK_GROUP_SIZE", launch, queue, kernel, (8,), (3,))
    fails_with("INVALID_VALUE", cl.enqueue_copy, queue, np.empty(9, np.int32), buffer)
    scratch = cl.Kernel(build("kernel void k(local int* x) { *x = 1; }"), "k")
    fails_with("OUT_OF_RESOURCES", scratch, queue, (1,), (1,), cl.LocalMemory(1 << 40))
    launch(queue, kernel, (8,), None)
    equal(read(buffer), 1)


def a_context_takes_any_number_of_kernels():
    # A launch of more work-items than any before counts as another kernel, but needs no new build.
    buffer = upload(np.zeros(1, np.int32))
    kernel = cl.Kernel(build("kernel void k(global int* x) { ++*x; }"), "k")
    for number in range(1100):
        kernel(queue, (1,), (1,), buffer, global_offset=(2**31 + number,))
    equal(read(buffer), 1100)


CHECKS = [
    rectangles_match_numpy,
    a_write_waits_for_the_read_that_fills_its_memory,
    a_blocking_write_ends_the_reads_before_it,
    maps_and_sub_buffers_share_their_parents_bytes,
    user_events_hold_commands_back,
    profiled_commands_follow_each_other,
    a_filled_image_is_as_a_kernel_would_write_it,
    images_keep_their_channels_order_and_pitch,
    headers_come_from_the_programs_host,
    sources_see_the_device_that_the_program_was_told_of,
    build_logs_come_back,
    the_device_compiles_what_clang_cannot,
    objects_link_and_keep_their_static_functions_apart,
    a_damaged_binary_is_refused,
    mistakes_get_their_codes_and_spoil_nothing,
    a_context_takes_any_number_of_kernels,
]


def every_check():
    for check in CHECKS:
        check()
        print(check.__name__)


def prints():
    run(build('kernel void k(int n) { printf("got %d\\n", n); }'), "k", 1, 42).wait()


def has_a_barrier_under_a_condition():
    source = "kernel void k(global int* x) { if (!*x) barrier(CLK_GLOBAL_MEM_FENCE); *x = 1; }"
    buffer = upload(np.zeros(1, np.int32))
    cached = Path("cached.bin")
    if not cached.exists():
        cached.write_bytes(binaries_of(build(source))[0])
    run(build(cl._cl._Program(context, [device], [cached.read_bytes()])), "k", 1, buffer)
    equal(read(buffer), 1)


def describes():
    print(cl.device_type.to_string(device.type), device.max_compute_units)


def crashes_and_ignores_the_error():
    buffer = upload(np.zeros(1, np.int32))
    crashed = run(build("kernel void k(global int* x) { x[1 << 16] = 1; }"), "k", 1, buffer)
    fails_with("OUT_OF_RESOURCES", queue.finish)
    assert crashed.command_execution_status < 0
    fails_with("OUT_OF_RESOURCES", read, buffer)


def crashes_in_two_contexts():
    # PyOpenCL gives a context no callback.
    create = ctypes.CDLL("libOpenCL.so.1").clCreateContextFromType
    create.restype = ctypes.c_void_p
    called = threading.Semaphore(0)
    notify = ctypes.CFUNCTYPE(None)(called.release)
    for _ in range(2):
        own = cl.Context.from_int_ptr(create(None, cl.device_type.GPU, notify, None, None))
        program = cl.Program(own, "kernel void k(global int* x) { x[1 << 16] = 1; }").build()
        crashed = program.k(cl.CommandQueue(own), (1,), None, cl.Buffer(own, FLAGS.READ_WRITE, 4))
        fails_with("EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST", crashed.wait)
        assert called.acquire(timeout=120)


def fills_the_memory():
    assert device.global_mem_size == device.max_mem_alloc_size == 256 << 20
    buffers = [cl.Buffer(context, FLAGS.READ_WRITE, 200 << 20) for _ in range(2)]
    program = build(ADD)
    run(program, "add", 1, buffers[0], 1).wait()
    run(program, "add", 1, buffers[1], 1)
    fails_with("OUT_OF_RESOURCES", queue.finish)


def forks():
    if (child := os.fork()) == 0:
        fails_with("OUT_OF_RESOURCES", queue.finish)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    a_write_waits_for_the_read_that_fills_its_memory()


def uses_the_python_package_too():
    import encke

    with encke.connect() as pool:
        equal(pool.kernel(ADD)(x=np.zeros(4, np.int32), n=2, global_size=4)["x"], 2)
    a_write_waits_for_the_read_that_fills_its_memory()


def adds_at_each_line(binary=None):
    """Adds 1 for each line of its input, and prints the sum so far. With a board's binary from
    test_fpga.py it uses that, and otherwise a binary that the driver has given out."""
    binaries = [Path(binary).read_bytes()] if binary else binaries_of(build(ADD))
    program = build(cl._cl._Program(context, [device], binaries))
    buffer = upload(np.zeros(8, np.int32))
    for _ in sys.stdin:
        run(program, "add", 8, *((0, buffer) if binary else (buffer, 1)))
        (total,) = set(read(buffer))
        print(total, flush=True)


def spins_at_each_line():
    """Like `adds_at_each_line`, with two slower kernels. One of them asks about its group."""
    spins = 1000 // device.max_compute_units
    body = f"for (volatile int i = 0; i < {spins}; ++i) {{}} x[INDEX] += 1;"
    indexes = {
        "ungrouped": "get_global_id(0)",
        "grouped": "get_group_id(0) * get_local_size(0) + get_local_id(0)",
    }
    programs = {
        name: build(f"#define INDEX {index}\nkernel void {name}(global int* x) {{ {body} }}")
        for name, index in indexes.items()
    }
    size = 4096 * device.max_compute_units
    buffer = upload(np.zeros(size, np.int32))
    for _ in sys.stdin:
        for name, program in programs.items():
            run(program, name, size, buffer)
        (total,) = set(read(buffer))
        print(total, flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
