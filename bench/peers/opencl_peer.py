"""OpenCL itself: in this process, or through PoCL-Remote if the environment says so."""

import work
from device import Device

work.report(Device().add_one, lambda sums: sums, pipelines=False)
