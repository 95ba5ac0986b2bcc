"""The OpenCL driver under C++ programs, which can also be built with a sanitizer."""


def test_threads_share_a_context_with_user_events_and_callbacks(shared, build):
    shared.call("exec", build / "tests/opencl-threads")
