"""c[i] = a[i] + 1 through PyOpenCL, with the context, the kernel and the buffers kept."""

import functools

import numpy as np
import pyopencl as cl

from work import Ints

SOURCE = """
__kernel void add_one(__global const int* a, __global int* c) {
  const size_t i = get_global_id(0);
  c[i] = a[i] + 1;
}"""


class Device:
    def __init__(self) -> None:
        self._context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
        self._queue = cl.CommandQueue(self._context)
        self._kernel = cl.Program(self._context, SOURCE).build().add_one
        self._buffers: dict[int, tuple[cl.Buffer, cl.Buffer, Ints]] = {}

    def add_one(self, given: Ints) -> Ints:
        """The result lasts until the next call."""
        if given.size not in self._buffers:
            a, c = (cl.Buffer(self._context, cl.mem_flags.READ_WRITE, given.nbytes) for _ in "ac")
            self._buffers[given.size] = a, c, np.empty_like(given)
        a, c, sums = self._buffers[given.size]
        # Keep the event, since PyOpenCL waits for a copy whose event is dropped.
        sent = cl.enqueue_copy(self._queue, a, given, is_blocking=False)
        self._kernel(self._queue, given.shape, None, a, c)
        cl.enqueue_copy(self._queue, sums, c)
        del sent
        return sums


@functools.cache
def _device_of_this_process() -> Device:
    return Device()


def add_one(given: Ints) -> Ints:
    """For a task, which may run in any worker."""
    return _device_of_this_process().add_one(given)
