"""Encke through its Python client, on the pool that ENCKE_BROKER names."""

from collections.abc import Iterator

import encke
import work
from work import Ints

ADD_ONE = """
__kernel void add_one(__global const int* a, __global int* c) {
  const size_t i = get_global_id(0);
  c[i] = a[i] + 1;
}"""

with encke.connect(insecure=True) as pool:
    add_one = pool.kernel(ADD_ONE)

    def run(given: Ints) -> Ints:
        return add_one(given, encke.like("a"), global_size=given.size)["c"]

    def submit(given: Ints) -> encke.Job:
        return add_one.submit(given, encke.like("a"), global_size=given.size)

    def run_all(inputs: Iterator[Ints]) -> Iterator[Ints]:
        results = add_one.map(
            ({"a": given} for given in inputs), c=encke.like("a"), global_size=work.SMALL
        )
        return (result["c"] for result in results)

    work.report(submit, lambda job: job.result()["c"], pipelines=True, call=run, run_all=run_all)
