"""The same conjugate gradients through PyOpenCL, which waits only for its two reads."""

import json
from pathlib import Path

import numpy as np
import pyopencl as cl

import solver_work
from poisson import Vector
from solver_work import ITERATIONS, MATRIX

SOURCE = Path(__file__).parents[2] / "examples/python/conjugate_gradients.cl"
PARTS = 512

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE.read_text()).build()
multiply, products, axpby = program.multiply, program.products, program.axpby
# Without these, PyOpenCL finds out each argument's type at every launch.
multiply.set_scalar_arg_dtypes([None] * 5)
products.set_scalar_arg_dtypes([np.int32, None, None, None])
axpby.set_scalar_arg_dtypes([np.float64, None, np.float64, None])


def upload(values: object) -> cl.Buffer:
    return cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)


n = len(MATRIX.starts) - 1
matrix = [upload(part) for part in MATRIX]
sums = np.zeros(PARTS)
device_sums = upload(sums)


def dot(x: cl.Buffer, y: cl.Buffer) -> float:
    products(queue, (PARTS,), None, n, x, y, device_sums)
    cl.enqueue_copy(queue, sums, device_sums)
    return float(sums.sum())


def solve(b: Vector) -> Vector:
    solution = np.zeros_like(b)
    x, ap, r, p = map(upload, (solution, solution, b, b))
    squared = dot(r, r)
    for _ in range(ITERATIONS):
        multiply(queue, (n,), None, *matrix, p, ap)
        alpha = squared / dot(p, ap)
        axpby(queue, (n,), None, alpha, p, 1, x)
        axpby(queue, (n,), None, -alpha, ap, 1, r)
        before, squared = squared, dot(r, r)
        axpby(queue, (n,), None, 1, r, squared / before, p)
    cl.enqueue_copy(queue, solution, x)
    return solution


print(json.dumps({"iteration_us": solver_work.iteration_us(solve)}))
