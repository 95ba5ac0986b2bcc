"""Ray on this host. usage: ray_peer.py task|actor|graph [--quick]"""

import sys

import ray
from ray.dag import InputNode

import device
import work


def report_compiled_graph() -> None:
    actor = ray.remote(device.Device).remote()
    with InputNode() as given:
        graph = actor.add_one.bind(given)
    # Each call in flight has a buffer of this size, which grows for a larger array.
    compiled = graph.experimental_compile(
        _buffer_size_bytes=1 << 16, _max_inflight_executions=work.WINDOW + 1
    )
    # A result is a view of the channel's buffer, which is not reused while the view lasts.
    work.report(compiled.execute, ray.get, pipelines=True)
    compiled.teardown()


ray.init(include_dashboard=False, log_to_driver=False, object_store_memory=2 << 30)
if sys.argv[1] == "graph":
    report_compiled_graph()
elif sys.argv[1] == "actor":
    work.report(ray.remote(device.Device).remote().add_one.remote, ray.get, pipelines=True)
else:
    work.report(ray.remote(device.add_one).remote, ray.get, pipelines=True)
ray.shutdown()
