"""The same conjugate gradients through PyOpenCL, which waits only for its two reads."""

import json
from pathlib import Path

import numpy as np
import pyopencl as cl

import solver_work
from solver_work import ITERATIONS, SIDE, Floats

SOURCE = Path(__file__).parents[2] / "examples/python/conjugate_gradients.cl"

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE.read_text()).build()
apply, products, axpby = program.apply, program.row_products, program.axpby
# Without this, PyOpenCL finds out each argument's type at every launch.
axpby.set_scalar_arg_dtypes([np.float32, None, np.float32, None])


def upload(values: Floats) -> cl.Buffer:
    return cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)


sums = np.zeros(SIDE, np.float32)
device_sums = upload(sums)


def dot(x: cl.Buffer, y: cl.Buffer) -> float:
    products(queue, (SIDE,), None, x, y, device_sums)
    cl.enqueue_copy(queue, sums, device_sums)
    return float(sums.sum(dtype=np.float64))


def solve(b: Floats) -> Floats:
    solution = np.zeros_like(b)
    x, ap, r, p = map(upload, (solution, solution, b, b))
    squared = dot(r, r)
    for _ in range(ITERATIONS):
        apply(queue, b.shape, None, p, ap)
        alpha = squared / dot(p, ap)
        axpby(queue, (b.size,), None, alpha, p, 1, x)
        axpby(queue, (b.size,), None, -alpha, ap, 1, r)
        before, squared = squared, dot(r, r)
        axpby(queue, (b.size,), None, 1, r, squared / before, p)
    cl.enqueue_copy(queue, solution, x)
    return solution


print(json.dumps({"iteration_us": solver_work.iteration_us(solve)}))
