"""A client that is suspended keeps its arrays, and one that has died does not."""

import signal
import sys

from harness import KERNELS, LARGE, frozen
from local_pool import until

CLIENT = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
import numpy as np
import encke

with encke.connect() as pool:
    array = pool.array(np.arange(4, dtype=np.int32))
    count = pool.kernel(path=sys.argv[1]).launch(global_size=4)
    count.submit(10, array, require="worker=late", device_timeout=600).explain()
    print("ready", flush=True)
    signal.sigwait([signal.SIGUSR1])
    try:
        print(array.read())
    except encke.EnckeError as error:
        print(error)
"""


def start_client(pool, build):
    pool.start_worker("solo")
    words = [sys.executable, pool.write("client.py", CLIENT), KERNELS / "count.cl"]
    client = pool.spawn("client", words, {"PYTHONPATH": str(build / "python")})
    client.until("it was ready", lambda: "ready" in client.output())
    return client


def finish(client):
    client.process.send_signal(signal.SIGUSR1)
    assert client.wait() == 0, client.log()
    return client.output().removeprefix("ready\n")


def test_a_suspended_client_keeps_its_arrays_for_as_long_as_the_broker_allows(
    pool, open_pool, build
):
    with open_pool() as strict:
        strict.start_broker("--retain-silent", "1s")
        kept, lost = start_client(pool, build), start_client(strict, build)
        # It holds no array, so its job ends a few seconds after the broker has given up on it.
        flags = ["--require", "worker=late", "--device-timeout", "10m", "--out", "values=late.npy"]
        witness = pool.start(*pool.count(size=LARGE), *flags)
        witness.until("it waited", lambda: "Waiting for a device" in witness.log())
        with frozen([client.process.pid for client in (kept, lost, witness)]):
            until("the broker to give up", lambda: pool.tuples("result", "state=cancelled"))
            until("the strict broker to free them", lambda: not strict.buffers())
            pool.broker.kill()
            pool.start_broker()
        pool.start_worker("late")
        assert finish(kept) == "[10 11 12 13]\n"
        assert "suspended or cut off for longer than" in finish(lost)
        # Its client has returned, so the job that was cancelled starts afresh.
        assert witness.wait() == 0, witness.log()
        pool.assert_counted("late.npy", size=LARGE)


def test_a_client_that_has_died_loses_its_arrays_and_its_jobs(pool, build):
    client = start_client(pool, build)
    assert pool.buffers()
    client.kill()
    until("its arrays to go", lambda: not pool.buffers())
    assert [job["state"] for job in pool.jobs().values()] == ["cancelled"]
