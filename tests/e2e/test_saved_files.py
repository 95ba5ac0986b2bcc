"""A file as people really save it gives the clean file's result, or a message with the cause."""

import codecs
import io
import re

import numpy as np
import pytest

SOURCE = """#define TWICE(value) \\
  (2 * (value))
// Doubles each element.
kernel void twice(global float* x) {
  x[get_global_id(0)] = TWICE(x[get_global_id(0)]);
}
"""
VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


def saved(save, *arguments, **options):
    content = io.BytesIO()
    save(content, *arguments, **options)
    return content.getvalue()


NPY = saved(np.save, VALUES)


def command(pool, source=("twice.cl", SOURCE), data=("values.npy", NPY), result="twice.npy"):
    (pool.folder / result).unlink(missing_ok=True)
    flags = ["--arg", f"x=@{pool.write(*data)}", "--out", f"x={result}"]
    return ["run", pool.write(*source), "--global", VALUES.size, *flags]


SOURCES = {
    "crlf": ("twice.cl", SOURCE.replace("\n", "\r\n")),
    "byte-order-mark": ("twice.cl", codecs.BOM_UTF8 + SOURCE.encode()),
    "empty-rows": ("twice.cl", "\n\n" + SOURCE + "\n \n"),
    "no-last-newline": ("twice.cl", SOURCE + "// the end"),
    "latin-1": ("twice.cl", f"// Größe\n{SOURCE}".encode("latin-1")),
    "capitals": ("TWICE.CL", SOURCE),
    "odd-name": ('Größe "2" $(x) (copy).cl', SOURCE),
}


@pytest.mark.parametrize("variant", SOURCES)
def test_source_variants_give_the_same_result(shared, variant):
    shared.call(*command(shared, source=SOURCES[variant]))
    np.testing.assert_array_equal(shared.load("twice.npy"), 2 * VALUES)


ARRAYS = {
    "capitals": ("VALUES.NPY", NPY),
    "odd-name": ("run=1, größe.npy", NPY),
    "big-endian": ("values.npy", saved(np.save, VALUES.astype(">f4"))),
    "version-2": ("values.npy", saved(np.lib.format.write_array, VALUES, version=(2, 0))),
    "version-3": ("values.npy", saved(np.lib.format.write_array, VALUES, version=(3, 0))),
}


@pytest.mark.parametrize("variant", ARRAYS)
def test_array_variants_give_the_same_result(shared, variant):
    shared.call(*command(shared, data=ARRAYS[variant], result="Twice.NPY"))
    np.testing.assert_array_equal(shared.load("Twice.NPY"), 2 * VALUES)


def test_raw_bytes_go_in_and_come_out(shared):
    shared.call(*command(shared, data=("values.bin", VALUES.tobytes()), result="twice.bin"))
    assert (shared.folder / "twice.bin").read_bytes() == (2 * VALUES).tobytes()


def test_an_output_may_replace_its_input(shared):
    shared.call(*command(shared, result="values.npy"))
    np.testing.assert_array_equal(shared.load("values.npy"), 2 * VALUES)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_fortran_array_needs_an_order(shared, order):
    text = "kernel void k(global float* x) { x[get_global_id(0)] += 100 * get_global_id(0); }"
    fortran = saved(np.save, np.asfortranarray(VALUES))
    words = command(shared, ("positions.cl", text), ("fortran.npy", fortran))
    assert "--order" in shared.refusal(*words)
    shared.call(*words, "--order", order)
    positions = np.arange(VALUES.size).reshape(VALUES.shape, order=order)
    np.testing.assert_array_equal(shared.load("twice.npy"), VALUES + 100 * positions)


REFUSED = {
    "utf-16": ({"source": ("twice.cl", SOURCE.encode("utf-16"))}, "UTF-16"),
    "empty-source": ({"source": ("twice.cl", "")}, "empty|no kernel"),
    "text-extension": ({"source": ("twice.cl.txt", SOURCE)}, r"\.cl"),
    "objects": ({"data": ("values.npy", saved(np.save, VALUES.astype(object)))}, "object"),
    "archive": ({"data": ("values.npz", saved(np.savez, x=VALUES))}, "npz"),
    "text-as-npy": ({"data": ("values.npy", saved(np.savetxt, VALUES))}, "not .*npy"),
    "empty-array": ({"data": ("values.npy", "")}, "empty"),
}


@pytest.mark.parametrize("variant", REFUSED)
def test_what_cannot_be_read_is_refused_with_the_cause(shared, variant):
    files, cause = REFUSED[variant]
    assert re.search(cause, shared.refusal(*command(shared, **files)))
    assert not (shared.folder / "twice.npy").exists()
