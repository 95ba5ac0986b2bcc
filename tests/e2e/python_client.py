"""Connects the Python client to a test's pool."""

import encke


def connect(pool, **settings):
    names = {"broker": "ENCKE_BROKER", "token": "ENCKE_TOKEN"}
    given = {name: pool.environment.get(variable) for name, variable in names.items()}
    return encke.connect(**{**given, **settings})
