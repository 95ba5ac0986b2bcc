"""`encke fabric run` on real verbs and uDAPL.

These come before any test that takes a link down, after which Soft-RoCE may stay deaf to the
connection manager.
"""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

DEPARTURES = Path(__file__).parents[2] / "fabric/scripts/lib/departures.lua"
PROVIDER = 'rail0 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "eth0 0" ""\n'
# A busy host may hold a guest up for longer than the usual limit.
PATIENT = ("--timeout", "30s")


def start(guest, build, *words):
    (guest.folder / "dat.conf").write_text(PROVIDER)
    environment = {"DAT_OVERRIDE": str(guest.folder / "dat.conf")}
    command = (build / "bin/encke", "fabric", "run", *words, *PATIENT, "--json")
    return guest.start(*command, environment=environment, folder=guest.folder)


def run_between(guests, build, *words, status=0):
    """The report, which both peers must give alike."""
    address = f"{guests[0].ips[0]}:7500"
    peers = [
        start(guest, build, *words, flag, address)
        for guest, flag in zip(guests, ("--listen", "--connect"), strict=True)
    ]
    statuses = [peer.wait() for peer in peers]
    server, client = (json.loads(peer.output())["cases"] for peer in peers)
    assert statuses == [status] * 2, [case for case in server if case["status"] == "failed"]
    assert [case["status"] for case in server] == [case["status"] for case in client]
    return server


def listed_departures(script):
    """The reasons that the list gives for cases of this script."""
    kinds = re.split(r'why = "', DEPARTURES.read_text())[1:]
    return {kind.partition('"')[0] for kind in kinds if f'{{"{script}", ' in kind}


@pytest.mark.parametrize(("script", "least"), [("verbs", 100), ("cm", 15), ("dapl", 75)])
def test_the_suite_passes_but_for_the_listed_departures(guests, build, script, least):
    cases = run_between(guests, build, script)
    counts = Counter(case["status"] for case in cases)
    assert set(counts) == {"passed", "departs"} and counts.total() >= least
    seen = {failure["departure"] for case in cases for failure in case["failures"]}
    assert seen == listed_departures(script)


def test_the_stream_arrives_whole_and_soft_roce_does_not_fool_polling(guests, build):
    cases = run_between(guests, build, "stream", "--set", "chunks=6")
    assert [case["status"] for case in cases] == ["passed"] * 6
    for case in cases[:4]:
        figures = {one["name"]: one["value"] for one in case["measurements"]}
        assert figures["chunks whose last byte came early"] == 0
        if case["name"].endswith("slots=1"):
            assert "would not have been fooled" in case["output"]


def test_wrong_expectations_fail_and_crashes_do_not_end_the_run(guests, build):
    (guests[0].folder / "wrong.lua").write_text("""\
local verbs, dapl = require("verbs_link"), require("dapl_link")
case("verbs", function()
  verbs.open() verbs.connect()
  local _, remote = verbs.share(64)
  if role == "server" then return end
  ibv_post_send{opcode = "RDMA_WRITE", remote = remote, rkey = 0xbad}
  ibv_poll_cq{}
end)
case("crash", function()
  verbs.open()
  if role == "server" then ibv_create_qp{send_cq = 8, recv_cq = 8} end
  barrier()
end)
case("dapl", function()
  dapl.open()
  if role == "client" then dat_pz_free{expect = "INVALID_STATE"} end
end)
case("after", function() verbs.open() verbs.connect() end)
""")
    cases = run_between(guests, build, "wrong.lua", status=1)
    assert [case["status"] for case in cases] == ["failed", "failed", "failed", "passed"]
    fields = ("side", "lines", "call", "expected", "actual")
    assert [tuple(case["failures"][0][field] for field in fields) for case in cases[:3]] == [
        (
            "client",
            ["wrong.lua:7"],
            "ibv_poll_cq",
            "status IBV_WC_SUCCESS",
            "status IBV_WC_REM_ACCESS_ERR",
        ),
        ("server", ["wrong.lua:11"], "ibv_create_qp", "a return", "SIGSEGV"),
        ("client", ["wrong.lua:16"], "dat_pz_free", "DAT_INVALID_STATE", "DAT_SUCCESS"),
    ]


def test_one_host_can_be_both_peers_and_strict_fails_a_departure(guests, build):
    chosen = ("--only", "size=mtu+1", "--only", "not aligned", "--address", guests[0].ips[0])
    both = start(guests[0], build, "verbs", "dapl", "--both", "--strict", *chosen)
    assert both.wait() == 1
    cases = json.loads(both.output())["cases"]
    assert len(cases) == 7
    assert [case["name"] for case in cases if case["status"] != "passed"] == [
        "an atomic that is not aligned"
    ]


def test_the_calls_that_the_suite_leaves_out(guests, build):
    script = Path(__file__).with_name("other_calls.lua")
    assert {case["status"] for case in run_between(guests, build, script)} == {"passed"}


def test_a_port_that_goes_down_is_an_event(guests, build):
    guest = guests[0]
    (guest.folder / "event.lua").write_text(f"""
ibv_open_device{{want = {{device = "rxe1", address = "{guest.ips[1]}"}}}}
os.execute("busybox ip link set eth1 down")
repeat until ibv_get_async_event{{want = {{port_num = 1}}}}.event_type == "IBV_EVENT_PORT_ERR"
ibv_query_port{{want = {{state = "DOWN"}}}}
""")
    try:
        script = start(guest, build, "event.lua", "--address", guest.ips[1])
        assert script.wait() == 0, script.output()
    finally:
        guest.ask("set_link", "eth1", True)
