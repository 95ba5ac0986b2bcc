"""Dask's distributed scheduler on this host, with one worker process for the one device."""

from typing import Any

from distributed import Client, LocalCluster

import device
import work


def add_one(given: work.Ints) -> work.Ints:
    # Dask holds a result by reference while the next task runs.
    return device.add_one(given).copy()


def main() -> None:
    shape = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**shape, dashboard_address=None) as cluster, Client(cluster) as client:

        def submit(given: work.Ints) -> Any:
            # Large data goes straight to the worker, as Dask advises.
            large = given.size > work.SMALL
            argument = client.scatter(given, direct=True, hash=False) if large else given
            return client.submit(add_one, argument, pure=False)

        work.report(submit, lambda future: client.gather(future, direct=True), pipelines=True)


if __name__ == "__main__":
    main()
