"""Ray on this host. usage: ray_peer.py task|actor [--quick]"""

import sys

import ray

import device
import work

ray.init(include_dashboard=False, log_to_driver=False, object_store_memory=2 << 30)
if sys.argv[1] == "actor":
    work.report(ray.remote(device.Device).remote().add_one.remote, ray.get, pipelines=True)
else:
    work.report(ray.remote(device.add_one).remote, ray.get, pipelines=True)
ray.shutdown()
