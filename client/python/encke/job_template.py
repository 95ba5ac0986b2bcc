"""A shortcut for a map, whose jobs differ only in a few arguments."""

from typing import Any

import numpy as np

from encke import options as launch_options
from encke.arguments import Like, Local, Same, Zeros, normalise
from encke.calls import Call, add_argument
from encke.connection import Connection
from encke.job_launch import BrokerWork

_UNCHANGING = (int, float, Like, Local, Same, Zeros)


class JobTemplate:
    def __init__(
        self, connection: Connection, call: Call, common: dict[str, Any], names: set[str]
    ) -> None:
        self._connection = connection
        self._parameters = call.signature.parameters
        self._names = names
        # The program may change a common array between two jobs.
        self._common_arrays = {
            name: one for name, one in common.items() if not isinstance(one, _UNCHANGING)
        }
        self._request = call.request()
        launch_options.write_placement(call.options, self._request)
        for name in common.keys() - names - self._common_arrays.keys():
            add_argument(self._request, name, call.values[name])

    @staticmethod
    def of(
        connection: Connection, call: Call, common: dict[str, Any], named: dict[str, Any]
    ) -> "JobTemplate | None":
        """For a call that was bound from `common` and `named`. None if it has no shortcut."""
        only_arguments = call.signature.parameters.keys() >= {*common, *named}
        if call.arrays or call.options.keys() & {"symbols", "variants"} or not only_arguments:
            return None
        return JobTemplate(connection, call, common, set(named))

    def submit(self, named: dict[str, Any]) -> BrokerWork | None:
        """Returns None unless the arguments are those of the first job, and all are plain."""
        if named.keys() != self._names:
            return None
        request = self._request.copy()
        for name, value in (self._common_arrays | named if self._common_arrays else named).items():
            kind = type(value)
            if kind is not np.ndarray and kind is not float and kind is not int:
                return None
            add_argument(request, name, normalise(value, self._parameters[name], name))
        connection = self._connection
        return BrokerWork(connection, connection.client.submit(request, connection.notifier), {})
