"""What `encke fabric run` and `shell` do without an RDMA device. tests/rdma has the rest."""

import json
import os
import pty
import re
import select
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import ROOT
from local_pool import until


def write(pool, source, name="test.lua"):
    (pool.folder / name).write_bytes(source if isinstance(source, bytes) else source.encode())
    return name


def cases_of(pool, source, *flags, status):
    return pool.ask("fabric", "run", write(pool, source), *flags, status=status)["cases"]


def has_dapl(pool):
    return "dat_ia_open" in pool.call("fabric", "shell", stdin="help\n").stdout


def failure_of(pool, source, *flags):
    (case,) = cases_of(pool, source, *flags, status=1)
    (failure,) = case["failures"]
    return failure


def test_a_wrong_expectation_shows_its_line_call_arguments_and_both_values(empty):
    source = 'local function make()\n  buffer{length = 2^10, expect = "enomem"}\nend\nmake()\n'
    lines = empty.call("fabric", "run", write(empty, source), status=1).stdout.splitlines()
    assert [line.split(None, 1) for line in lines[1:5]] == [
        ["at", "test.lua:2, from test.lua:4"],
        ["call", "buffer{length=1024}"],
        ["expected", "ENOMEM"],
        ["actual", "SUCCESS"],
    ]
    assert lines[-1] == "0 passed, 1 failed, 0 with known departures, 0 skipped"


@pytest.mark.parametrize(
    ("source", "expected", "actual"),
    [
        ("buffer{length = -1}", "SUCCESS", "ENOMEM"),
        ('buffer{expect = "failure"}', "failure", "SUCCESS"),
        ('buffer{expect = {"EINVAL", 16}}', "EINVAL or EBUSY", "SUCCESS"),
        ("buffer{want = {length = 5}}", "length 5", "length 4096"),
        ("buffer{want = {size = 5}}", "size 5", "no size"),
        (
            "buffer{} fill{} poke{offset = 9, bytes = '\\0'} verify{}",
            "wrong_bytes 0",
            "wrong_bytes 1",
        ),
        ("buffer{} watch_last_byte{timeout = 0.01}", "SUCCESS", "ETIMEDOUT"),
        ("check('sum', 1 + 1, 3)", "3", "2"),
        ("check('order', 1 > 2)", "true", "false"),
        ("dat_pz_free{pz = NULL}", "DAT_SUCCESS", "DAT_INVALID_HANDLE"),
    ],
)
def test_each_kind_of_expectation_can_fail(empty, source, expected, actual):
    if source.startswith("dat_") and not has_dapl(empty):
        pytest.skip("this build has no uDAPL")
    failure = failure_of(empty, source)
    assert (failure["expected"], failure["actual"]) == (expected, actual)


def test_patterns_depend_on_seed_and_place_alone(empty):
    source = """
      local first, second = buffer{length = 1000}, buffer{length = 1000, name = "other"}
      fill{buffer = first, seed = 5}
      fill{buffer = "other", seed = 5, offset = 3, start = 3, length = 996}
      verify{buffer = other, seed = 5, want = {wrong_bytes = 4, first_wrong = 0, actual_byte = 0}}
      check("bytes", peek{buffer = first, offset = 3, length = 996}.bytes,
            peek{buffer = second, offset = 3, length = 996}.bytes)
      for _, other in ipairs{{seed = 6}, {seed = 5, start = 8}} do
        other.buffer, other.want = first, {wrong_bytes = "any"}
        check("most bytes differ", verify(other).wrong_bytes > 900)
      end
      watch_last_byte{length = 999, seed = 5, want = {wrong_bytes = 3, waited = false}}
      poke{value = -2}
      peek{want = {value = -2}}
      checksum{length = 0, want = {checksum = 0x2d06800538d394c2}}
    """
    assert cases_of(empty, source, status=0)[0]["status"] == "passed"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("buffer{lenght = 5}", "no parameter named lenght, only length, name, expect and want"),
        ("buffer{length = 1.5}", "length must be a whole number, not 1.5"),
        ("buffer(5)", "its arguments go by name"),
        ("buffer{length = sise}", "sise is not defined"),
        ("buffer{expect = EINVAL}", "a symbol is written in quotes"),
        ("buffer{expect = 'EINVALID'}", "'EINVALID' is none of SUCCESS, EPERM"),
        ("buffer{} fill{byte = 256}", "byte has 8 bits, and cannot hold 256"),
        ("buffer{} fill{offset = 4090, length = 7}", "ends at byte 4097, and buffer1 has 4096"),
        ("buffer{} free_buffer{} fill{buffer = buffer1}", "buffer1 has been freed"),
        ("ibv_alloc_pd{}", "there is no context"),
        ("ibv_alloc_pd{context = buffer{}}", "to pass it anyway, give buffer1.pointer"),
        ("ibv_modify_qp{qp = NULL, qp_state = 'READY'}", "'READY' is none of IBV_QPS_RESET"),
        ("ibv_post_send{qp = NULL, mr = NULL, opcode = 'WITH_IMM'}", "is more than one of"),
        ("buffer{} watch_last_byte{timeout = math.huge}", "timeout must be from 0"),
        ("local t = {} t.t = t buffer{want = t}", "a table may be 16 deep"),
        ("ibv_reg_mr{pd = NULL, addr = 0, access = {'local_write', 'x'}}", "'x' is none of"),
        ("case('x', {size = {}}, print)", "size needs a list of values"),
    ],
)
def test_a_misused_command_is_explained_at_its_line(empty, source, words):
    failure = failure_of(empty, "\n" + source)
    assert words in failure["detail"] and failure["lines"] == ["test.lua:2"]


def test_a_syntax_error_names_its_line_before_anything_runs(empty):
    write(empty, "io.open('ran', 'w')", "first.lua")
    write(empty, "buffer{}\n\nfill{seed = }\n", "second.lua")
    assert "second.lua:3: unexpected symbol" in empty.refusal(
        "fabric", "run", "first.lua", "second.lua"
    )
    assert not (empty.folder / "ran").exists()
    assert "second.lua:3" in empty.ask("fabric", "run", "second.lua", status=2)["error"]


def test_scripts_as_people_save_them(empty):
    source = "#!/usr/bin/env encke\n\nbuffer{}\ncheck('x', false)\n"
    for saved in (source.replace("\n", "\r\n").encode("utf-8-sig"), source.encode()):
        assert failure_of(empty, saved)["lines"] == ["test.lua:4"]
    assert "UTF-16" in empty.refusal("fabric", "run", write(empty, source.encode("utf-16")))
    assert "is no Lua file" in empty.refusal("fabric", "run", "absent.lua")


MIXED = """
    print("once")
    case("sweep", {size = {1, 2}, op = {"a", "b"}}, function(p) print(p.op .. p.size) end)
    case("crash", function() ibv_alloc_pd{context = 8} end)
    case("hang", function() buffer{} watch_last_byte{timeout = 1000} end)
    case("absent", function() skip("no <such> device") end)
    case("known", {how = {1, 2}}, function(p)
      departure{call = "check", actual = "1", why = "it counts so"}
      check("count", p.how, 0)
    end)
    case("last \\27[2J", function()
      io.stdout:write("from a library\\n")
      record("size", timed(buffer) >= 0 and settings.size * 2, "B")
    end)
"""
MIXED_FLAGS = ("--case-timeout", "3s", "--set", "size=21")


def test_a_run_goes_on_after_a_crash_and_a_hang_and_reports_in_each_form(empty, unsanitized):
    cases = cases_of(empty, MIXED, *MIXED_FLAGS, "--junit", "report.xml", status=1)
    assert [(case["name"], case["status"]) for case in cases] == [
        *((f"sweep op={op} size={size}", "passed") for op in "ab" for size in (1, 2)),
        ("crash", "failed"),
        ("hang", "failed"),
        ("absent", "skipped"),
        ("known how=1", "departs"),
        ("known how=2", "failed"),
        ("last \x1b[2J", "passed"),
    ]
    assert [case["output"] for case in cases[:4]] == ["a1\n", "a2\n", "b1\n", "b2\n"]
    crash, hang = (case["failures"][0] for case in cases[4:6])
    assert crash["lines"] == ["test.lua:4"] and crash["actual"] == "SIGSEGV"
    assert crash["call"] + crash["arguments"] == "ibv_alloc_pd{context=0x8}"
    assert (hang["call"], hang["actual"]) == ("watch_last_byte", "no end")
    assert cases[-1]["measurements"] == [{"name": "size", "value": 42, "unit": "B", "side": None}]
    assert cases[-1]["log"] == "from a library\n"

    (suite,) = ElementTree.parse(empty.folder / "report.xml").getroot()
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["10", "3", "2"]
    assert suite[4].find("failure").get("message") == "ibv_alloc_pd: expected a return, got SIGSEGV"
    assert suite[6].find("skipped").get("message") == "no <such> device"

    text = empty.call("fabric", "run", "test.lua", *MIXED_FLAGS, "--only", "last").stdout
    assert text.count("once") == 1 and "size: 42 B" in text and "\x1b" not in text


def test_choosing_cases_and_what_passes_for_success(empty):
    run = ("fabric", "run", write(empty, MIXED))
    assert len(empty.ask(*run, "--list", "--only", "op=b")["cases"]) == 2
    assert empty.ask(*run, "--only", "how=1")["departs"] == 1
    assert empty.ask(*run, "--only", "how=1", "--strict", status=1)["failed"] == 1
    assert "nothing has been tested" in empty.call(*run, "--only", "absent", status=1).stderr
    assert "no case has that" in empty.call(*run, "--only", "nothing", status=2).stderr
    assert "No such file" in empty.refusal(*run, "--junit", "absent/report.xml")
    assert "would overwrite" in empty.refusal(*run, "--junit", "test.lua")
    assert "no case has that" in empty.refusal(
        "fabric", "run", write(empty, "", "a.lua"), "--only", "b"
    )
    flood = failure_of(empty, "while true do print(('x'):rep(1000)) end")
    assert flood["actual"] == "more than 4 MiB of output"


PAIRED = """
    case("values", function()
      local other = exchange({role = role, key = -1, list = {1.5, true}, mine = buffer{}})
      check("its role", other.role ~= role)
      check("the rest", {other.key, other.list, other.mine.length}, {-1, {1.5, true}, 4096})
      check("its handle is not ours", pcall(fill, {buffer = other.mine}) == false)
      print(role)
    end)
    case("one fails", function() check("role", role, "server") barrier() end)
    case("one dies", function() if role == "server" then os.exit(3) end barrier() end)
    case("one skips", function() if role == "client" then skip("not here") end barrier() end)
    case("one leaves", function() if role == "client" then barrier("alone") end end)
    case("they differ", function() barrier(role) end)
    case("in step again", function() for i = 1, 100 do check("turn", exchange(i), i) end end)
"""


def check_paired(cases):
    assert [case["status"][0] for case in cases] == list("pffsffp")
    assert cases[0]["output"] == "server\nclient\n"
    failed, died, left, differ = (cases[number]["failures"] for number in (1, 2, 4, 5))
    assert [(one["side"], one["actual"]) for one in failed] == [("client", '"client"')]
    assert [(one["side"], one["actual"]) for one in died] == [("server", "exit 3")]
    assert left[0]["detail"] == "the peer has ended without coming here"
    assert "the peer is at barrier(" in differ[0]["detail"]


def test_two_peers_on_one_host_or_over_tcp(empty):
    assert "needs a peer" in empty.refusal("fabric", "run", write(empty, "barrier()"))
    (alone,) = cases_of(empty, PAIRED, "--only", "in step", status=1)[0]["failures"]
    assert "needs a peer" in alone["detail"] and alone["lines"] == ["test.lua:14"]
    check_paired(cases_of(empty, PAIRED, "--both", status=1))
    address = empty.reserve_address()
    client = empty.start("fabric", "run", "test.lua", "--connect", address, "--json")
    check_paired(empty.ask("fabric", "run", "test.lua", "--listen", address, status=1)["cases"])
    assert client.wait() == 1
    check_paired(json.loads(client.output())["cases"])


ENDLESS = """
    case("first", function() end)
    case("endless", function() barrier() io.open('met', 'w') while true do end end)
    case("last", function() end)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_still_reports(empty, number):
    run = empty.start(
        "fabric", "run", write(empty, ENDLESS), "--both", "--json", "--junit", "out.xml"
    )
    run.until("they met", (empty.folder / "met").exists)
    run.process.send_signal(number)
    assert run.wait() == 1
    cases = json.loads(run.output())["cases"]
    assert [case["status"] for case in cases] == ["passed", "failed", "skipped"]
    assert ElementTree.parse(empty.folder / "out.xml").getroot().get("failures") == "1"


def test_a_peer_that_is_absent_different_or_lost(empty):
    address = empty.reserve_address()
    run = ("fabric", "run", write(empty, ENDLESS))
    for flag, words in (("--listen", "no client came"), ("--connect", "cannot reach the server")):
        assert words in empty.call(*run, flag, address, "--case-timeout", "50ms", status=1).stderr
    assert "HOST:PORT" in empty.refusal(*run, "--listen", "7500")

    other = empty.start("fabric", "run", write(empty, "", "other.lua"), "--listen", address)
    assert "the peer has other scripts" in empty.refusal(*run, "--connect", address)
    assert other.wait() == 2

    server, client = (empty.start(*run, flag, address) for flag in ("--listen", "--connect"))
    until("they met", (empty.folder / "met").exists)
    client.kill()
    assert server.wait() == 1 and "the peer was lost" in server.output()
    assert server.output().endswith("1 passed, 1 failed, 0 with known departures, 1 skipped\n")
    empty.started.remove(client)


def test_the_shipped_suite_lists_its_cases_and_skips_without_a_device(empty):
    listed = empty.ask("fabric", "run", "suite", "--list")["cases"]
    assert {case["script"] for case in listed} == {"verbs", "cm", "dapl", "stream"}
    if any(Path("/sys/class/infiniband").glob("*")):
        pytest.skip("this host has an RDMA device")
    report = empty.ask("fabric", "run", "suite", "--both", "--only", "private data", status=1)
    dapl = "no provider " if has_dapl(empty) else "this build h"
    assert {case["skipped"][:12] for case in report["cases"]} == {"this host ha", dapl}


def test_a_build_without_udapl_skips_what_needs_it(empty):
    if has_dapl(empty):
        pytest.skip("this build has uDAPL")
    reason = "this build has no uDAPL"
    chosen = ("--only", "dapl: private data", "--only", "api=dapl")
    cases = empty.ask("fabric", "run", "suite", "--both", *chosen, status=1)["cases"]
    assert {(case["script"], case["skipped"]) for case in cases} == {
        ("dapl", reason),
        ("stream", reason),
    }
    assert cases_of(empty, "dat_ia_open{}", status=1)[0]["skipped"] == reason
    assert empty.call("fabric", "shell", stdin="dat_ia_open\n").stdout == f"skipped: {reason}\n"


def test_every_command_has_help_and_runs_in_the_guests(empty):
    listed = empty.call("fabric", "shell", stdin="\ufeffhelp\n").stdout
    assert "exchange(value" in listed
    names = re.findall(r"^(\w+)  +\S", listed.partition("\n\n")[0], re.M)
    assert len(names) > (100 if has_dapl(empty) else 60)
    helps = empty.call("fabric", "shell", stdin="".join(f"help {name}\n" for name in names)).stdout
    assert re.findall(r"^(\w+): ", helps, re.M) == names
    assert "want.status\n      IBV_WC_SUCCESS" in helps
    scripts = [
        *(ROOT / "fabric/scripts").glob("*/*.lua"),
        ROOT / "tests/rdma/other_calls.lua",
    ]
    called = set(re.findall(r"\w+", "".join(script.read_text() for script in scripts)))
    assert set(names) - called == set()


def test_everything_else_works_without_libdat2(empty):
    (empty.folder / "libdat2.so.2").touch()
    empty.environment["LD_LIBRARY_PATH"] = str(empty.folder)
    assert empty.call("--version").stdout.startswith("encke")
    assert cases_of(empty, "buffer{} fill{} verify{}", status=0)[0]["status"] == "passed"
    if not has_dapl(empty):
        return
    failure = failure_of(empty, "dat_ia_open{}")
    assert failure["actual"] == "DAT_PROVIDER_NOT_FOUND" and "needs libdat2" in failure["detail"]


def test_a_prompt_that_is_piped_to_keeps_its_state_and_outlives_a_crash(empty, unsanitized):
    lines = "b = buffer{length = 3}\nfor i = 1, 2 do\nprint(i * b.length)\nend\nfill\n"
    assert empty.call("fabric", "shell", stdin=lines).stdout == '3\n6\n{code="SUCCESS"}\n'
    crash = "ibv_alloc_pd{context = NULL}\nprint('alive')\n"
    output = empty.call("fabric", "shell", stdin=crash, status=1).stdout
    assert "SIGSEGV" in output and output.endswith("alive\n")


def test_two_prompts_meet(empty):
    address = empty.reserve_address()
    line = "print(exchange(role))"
    command = [
        "sh",
        "-c",
        'echo "$1" | "$0" fabric shell --connect "$2"',
        empty.program,
        line,
        address,
    ]
    client = empty.spawn("shell", command)
    assert empty.call("fabric", "shell", "--listen", address, stdin=line).stdout.startswith(
        "client\n"
    )
    assert client.wait() == 0 and client.output().startswith("server\n")


class Terminal:
    def __init__(self, pool):
        self._ours, theirs = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", pool.program, "fabric", "shell"],
            env={**pool.environment, "TERM": "xterm"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self._seen = ""

    def type(self, keys, then):
        """Returns once the screen has shown the pattern `then`."""
        os.write(self._ours, keys.encode())

        def shown():
            while select.select([self._ours], [], [], 0)[0]:
                self._seen += os.read(self._ours, 4096).decode()
            return re.search(then, self._seen, re.S)

        self._seen = self._seen[until(f"{then} after {keys!r}", shown).end() :]

    def leave(self):
        os.write(self._ours, b"exit\n")
        return self.process.wait(60)


def test_the_prompt_completes_and_can_be_interrupted(empty):
    terminal = Terminal(empty)
    try:
        terminal.type("", "fabric> ")
        terminal.type("buf\t{leng\t9, name='mine'}\n", r'length=9, name="mine".*fabric> ')
        terminal.type("print(min\t.length * 11)\n", "99.*fabric> ")
        keys = "ibv_mod\tq\t{qp=NULL, qp_stat\t'RE\t', path_mtu=1024}\n"
        terminal.type(keys, r'ibv_modify_qp\{qp=NULL, qp_state="IBV_QPS_RESET".*_1024.*fabric> ')
        terminal.type("half a line", "half a line")
        terminal.type("\x03", "fabric> ")
        terminal.type("print('sp' .. 'in') while true do end\n", "spin")
        terminal.type("\x03", "an interrupt.*fabric> ")
        assert terminal.leave() == 0
    finally:
        terminal.process.kill()
