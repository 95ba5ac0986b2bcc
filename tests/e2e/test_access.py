"""Who may do what in a pool that has an authority."""

import base64
import hashlib
import socket
import ssl
from pathlib import Path

import grpc
import pytest

from harness import LARGE, family
from local_etcd import Brokers, Etcd
from local_pool import TIMEOUT_SECONDS, until
from wire import Caller, Session, ask_node, methods, outcome, packed

FOR_ADMINS = {
    *("Drain", "ListModels", "ImportModels", "Backup", "ReadBackup", "Restore"),
    *("CreateToken", "RevokeToken", "ListTokens", "ListAudit", "CheckRails"),
}
FOR_CLIENTS = {
    *("Prepare", "Submit", "Run", "DryRun", "GetJob", "Wait", "Cancel", "Explain", "ListJobs"),
    *("ListDevices", "Describe", "MoveBuffer", "ListBuffers", "DropBuffers", "Cluster"),
    *("Transact", "Watch", "Lease", "Session", "Overview", "MarkFetched", "Forget"),
    *("Reserve", "CloseContext", "ListContexts", "RecordJobs"),
    *("ListBatches", "ChangeBatch", "Usage", "PrepareTrial", "ListTuningModels"),
}


@pytest.fixture(scope="module")
def lab(open_pool):
    """The workers `one` and `two`, which move buffers over TCP, and the clients ann and bob."""
    with open_pool() as pool:
        pool.secure()
        pool.flags = ["--tcp-only"]
        pool.workers = [pool.join("one"), pool.join("two")]
        pool.ann, pool.bob = pool.token("client", "ann"), pool.token("client", "bob")
        yield pool


def caller(pool, token, address=None):
    return Caller(address or pool.address, pool.admin, token)


def check_every_method(pool, address):
    assert set(methods()) == FOR_ADMINS | FOR_CLIENTS, "a new method needs its place in this table"
    revoked = pool.token("admin")
    pool.call("token", "revoke", revoked)
    start, name, secret, authority = pool.admin.split(".")
    rights = [
        (pool.admin, FOR_ADMINS | FOR_CLIENTS, None),
        (pool.token("client"), FOR_CLIENTS, "PERMISSION_DENIED"),
        (pool.token("worker"), {"Session"}, "PERMISSION_DENIED"),
        (None, set(), "UNAUTHENTICATED"),
        (revoked, set(), "UNAUTHENTICATED"),
        (pool.token("admin", None, "--expires", "1us"), set(), "UNAUTHENTICATED"),
        (".".join([start, name, secret[::-1], authority]), set(), "UNAUTHENTICATED"),
        (".".join([start, "local", secret]), set(), "UNAUTHENTICATED"),
        ("nonsense", set(), "UNAUTHENTICATED"),
    ]
    for number, (token, allowed, refusal) in enumerate(rights):
        with caller(pool, token, address) as them:
            for method in methods():
                status = outcome(lambda method=method, them=them: them.call(method))
                if method in allowed:
                    passed = {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "ABORTED"}
                    assert status in passed, (number, method)
                else:
                    assert status == refusal, (number, method)


def test_every_method_against_every_role_and_none(lab):
    check_every_method(lab, lab.address)


def use_every_path(pool):
    """Moves a large buffer in each way that there is, all by the data path."""
    pool.run_count(size=LARGE)
    pool.collect(pool.submit(size=LARGE), size=LARGE)
    buffer = pool.put("one")
    first = pool.ask(*pool.next(f"buffer:{buffer}"), "--require", "worker=two", "--detach")
    second = pool.ask(*pool.next(f"job:{first['id']}:out"), "--require", "worker=one")
    pool.assert_holds(f"job:{second['id']}:out", step=2)
    copied = pool.ask("buffer", "copy", pool.put("two"), "--to", "one")
    assert [rail["transport"] for rail in copied["rails"]] == ["tcp"]
    return buffer


def test_a_client_has_only_its_own_jobs_and_buffers(lab):
    with lab.holding(lab.ann):
        buffer = use_every_path(lab)
        lab.submit("--id", "shared-name", "--require", "worker=absent")
    with lab.holding(lab.bob):
        assert lab.jobs() == lab.buffers() == {}
        for verb in ("wait", "explain", "cancel"):
            assert "there is no job" in lab.refusal(verb, "shared-name")
        for words in (["get", buffer, "x.npy"], ["drop", buffer], ["copy", buffer, "--to", "two"]):
            assert "there is no buffer" in lab.refusal("buffer", *words)
        assert "there is no buffer" in lab.refusal(*lab.next(f"buffer:{buffer}"))
        assert "only an admin" in lab.refusal("jobs", "--as", "ann")
        lab.run_count("--id", "shared-name", step=5)
    with lab.holding(lab.ann):
        assert lab.jobs()["shared-name"]["state"] == "pending"
    assert lab.ask("cancel", "shared-name", "--as", "ann")["state"] == "cancelled"
    assert "at an admin's request" in lab.ask("jobs", "--as", "ann")["jobs"][-1]["error"]
    actions = [record["action"] for record in lab.ask("audit")["records"][-2:]]
    assert actions == ["as ann: Cancel shared-name", "as ann: ListJobs"]
    assert "no user is named anne" in lab.refusal("jobs", "--as", "anne")


def test_the_tuple_service_is_no_way_around(lab):
    with lab.holding(lab.ann):
        lab.run_count()
        lease = lab.ask("tuples", "lease", "--ttl", "10m")["lease"]
        lab.call("tuples", "out", "note", "from=ann", "--key", "k", "--lease", lease)
        (anns,) = lab.tuples("*")
    with lab.holding(lab.bob):
        assert lab.tuples("*") == lab.tuples("*", "--id", anns["id"]) == []
        lab.call("tuples", "out", "note", "from=bob", "--key", "k")
        lab.call("tuples", "in", "note", "from=ann", status=1)
        lab.call("tuples", "lease", lease, "--revoke")
        assert "never granted" in lab.refusal("tuples", "out", "note", "--lease", lease)
        for verb in ("rd", "in", "out", "watch"):
            for kind in ("result", "credential", "worker"):
                assert "belong to the pool" in lab.refusal("tuples", verb, kind)
    with caller(lab, lab.bob) as bob:
        session = Session(bob)
        assert (
            session.apply({"rd": {"template": {"owner": "ann", "id": anns["id"]}}}) == "NOT_FOUND"
        )
        assert session.apply({"out": {"tuple": {"type": "gift", "owner": "ann"}}}) == "OK"
        take = {"template": {"type": "assignment"}, "lease": session.lease(), "credits": 1}
        assert session.status(take=take) == "PERMISSION_DENIED"
        changes = bob.stream("Watch", [{"template": {"owner": "ann"}}])
        assert not next(changes).changes
        with lab.holding(lab.ann):
            lab.run_count()
            lab.call("tuples", "out", "later")
            assert [tuple_["type"] for tuple_ in lab.tuples("*")] == ["note", "later"]
        session.apply({"out": {"tuple": {"type": "mine"}}})
        assert [change.tuple.type for change in next(changes).changes] == ["mine"]


def test_a_worker_speaks_only_for_itself(lab):
    with lab.holding(lab.ann):
        job = lab.occupy("--require", "worker=one")
    victim = lab.tuples("worker", "--key", "one")[0]["lease"]
    assignment = lab.tuples("assignment", "--key", f"ann/{job}")[0]
    lab.token("worker", "kept")
    with caller(lab, lab.token("worker")) as stranger:
        session = Session(stranger)
        lease = session.lease()

        def out(kind, key, **body):
            written = {"type": kind, "key": key, "lease": lease}
            return {
                "out": {"tuple": {**written, "body": packed(kind.title(), **body)}, "replace": True}
            }

        def device(worker):
            return out("device", f"{worker}/x", id=f"{worker}/x", worker=worker, runtimes=[{}])

        def match(verb, kind, **template):
            return {verb: {"template": {"type": kind, **template}}}

        assert session.apply(out("worker", "own")) == session.apply(device("own")) == "OK"
        assert session.apply(out("worker", "one")) == "ALREADY_EXISTS"
        assert session.apply(match("rd", "worker", key="one")) == "ALREADY_EXISTS"
        for operation in (
            out("worker", "kept"),
            device("one"),
            out("report", f"ann/{job}"),
            out("transfer", f"ann/{job}"),
            out("copy", "x@one", name="x", worker="one"),
            out("link", "two>one", to="one", bytes_per_second=1, **{"from": "two"}),
            {"out": {"tuple": {"type": "note"}}},
            match("in", "device", key="one/cpu0"),
            match("in", "worker", key="one"),
            match("in", "copy", key="x@one"),
            match("in", "report"),
            match("rd", "assignment", key=f"ann/{job}"),
            match("rd", "", id=assignment["id"]),
            *(
                match("rd", kind)
                for kind in ("request", "result", "kernel", "credential", "worker", "")
            ),
        ):
            assert session.apply(operation) == "PERMISSION_DENIED", operation
        theirs = {
            "type": "assignment",
            "conditions": [{"field": "worker", "equals": {"text": "one"}}],
        }
        take = {"template": theirs, "lease": lease, "credits": 1}
        assert session.status(take=take) == "PERMISSION_DENIED"
        theirs["conditions"][0]["equals"]["text"] = "own"
        assert session.status(take={**take, "lease": session.lease()}) == "PERMISSION_DENIED"
        assert session.status(take=take) == "OK"
        assert session.status(watch={"template": {"type": "broker"}}) == "PERMISSION_DENIED"
        settle = {"settle": {"id": assignment["id"], "lease": victim}}
        assert session.apply(settle) == "FAILED_PRECONDITION"
        for revoked in (victim, lease):
            session.ask(lease={"lease": revoked, "revoke": True})
    assert lab.devices("own") == []
    assert lab.tuples("assignment", "--key", f"ann/{job}") == [assignment]
    lab.call("cancel", job, "--as", "ann")
    words = (
        "worker",
        "--state",
        "other",
        "--name",
        "other",
        "--token",
        lab.token("worker", "kept"),
    )
    assert "give --name kept" in lab.refusal(*words)
    assert "a client's token" in lab.refusal(*words[:-1], lab.ann)


def test_a_buffer_moves_only_with_a_grant(lab):
    with lab.holding(lab.ann):
        buffer, job = lab.put("one"), lab.submit(size=LARGE)
        lab.call("wait", job)
    leaver = lab.token("client", "ann")
    with caller(lab, leaver) as ann, caller(lab, lab.bob) as bob:
        anns, bobs = ann.call("Describe"), bob.call("Describe")
        found = ann.call("MoveBuffer", kind="LOCATE", buffer=buffer).outcome.whereabouts
        stored = ann.call("GetJob", id=job).outputs[0].array
        worker = found.sources[0].endpoint
        assert not worker.secret and not anns.store.secret
        assert not ann.call("Cluster").brokers[0].store.secret
        array = {"buffer": stored.buffer, "checksum": stored.checksum, "size_bytes": 4 * LARGE}
        theft = {"kind": "PUT", "buffer": "loot", "array": array}
        assert outcome(lambda: bob.call("MoveBuffer", **theft)) == "PERMISSION_DENIED"

    def read(node, name, grant):
        return ask_node(node, verb="READ", buffer=name, size_bytes=1, grant=grant)

    for node, name in ((worker, found.array.buffer), (anns.store, stored.buffer)):
        assert read(node, name, node.grants[0]) == ""
        for grant in (None, bobs.store.grants[0]):
            assert "no grant" in read(node, name, grant)
        assert "no grant" in ask_node(node, verb="RELEASE", buffer=name, grant=node.grants[0])
    assert "no grant" in read(worker, stored.buffer, worker.grants[0])
    lab.call("token", "revoke", leaver)
    assert "was revoked" in read(anns.store, stored.buffer, anns.store.grants[0])


def listening_ports(pid):
    links = (path.readlink().name for path in Path(f"/proc/{pid}/fd").iterdir() if path.exists())
    own = {link[8:-1] for link in links if link.startswith("socket:")}
    lines = [
        line
        for kind in ("tcp", "tcp6")
        for line in Path(f"/proc/net/{kind}").read_text().splitlines()
    ]
    rows = (line.split() for line in lines)
    return [int(row[1][-4:], 16) for row in rows if row[3] == "0A" and row[9] in own]


def test_every_tcp_port_speaks_tls(lab):
    ports = [
        port
        for daemon in (lab.broker, *lab.workers)
        for port in listening_ports(daemon.process.pid)
    ]
    assert len(ports) == 2 + len(lab.workers)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    for port in ports:
        plain = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        with context.wrap_socket(plain) as link:
            assert link.version() == "TLSv1.3"
    with lab.holding(""):
        assert "needs credentials" in lab.refusal("devices")
        assert "give --token" in lab.refusal("devices", "--insecure", status=3)
        assert lab.ask("devices", "--broker", lab.socket)["devices"]
    other = lab.call("init", "--state", "other-pool").stdout
    assert "another pool's" in lab.refusal("devices", "--token", other)
    assert "would end every token" in lab.refusal("init", "--state", "other-pool")
    assert "would let anyone" in lab.refusal("broker", "--state", "other-pool", "--insecure")


@pytest.mark.parametrize("end", ["was revoked", "has expired"])
def test_a_token_that_ends_closes_what_is_open(lab, end):
    def open_calls(token):
        them = caller(lab, token)
        watch, session = them.stream("Watch", [{}]), Session(them)
        return them, watch, session, outcome(lambda: (next(watch), session.lease()))

    # On a slow host, a token may expire before the calls are open.
    for seconds in (1, 4, 16, 64):
        token = lab.token("client", "cy", *(["--expires", seconds] if end == "has expired" else []))
        them, watch, session, status = open_calls(token)
        if status == "OK":
            break
    if end == "was revoked":
        lab.call("token", "revoke", token.split(".")[1])
    with them:
        for stream in (watch, session.events):
            with pytest.raises(grpc.RpcError) as raised:
                next(stream)
            assert raised.value.code() == grpc.StatusCode.UNAUTHENTICATED
            assert end in raised.value.details()
    assert end in lab.refusal("jobs", "--token", token)


def test_a_revoked_worker_leaves_and_its_job_runs_elsewhere(lab):
    token = lab.token("worker")
    worker = lab.start_worker(
        "third", "--token", token, environment={"POCL_EXTRA_BUILD_FLAGS": "-DSTALL"}
    )
    job = lab.submit("--prefer", "worker=third", step=2)
    lab.await_state(job, "running")
    lab.call("token", "revoke", token)
    assert worker.wait() == 2
    assert "was revoked" in worker.log()
    assert lab.collect(job, step=2)["worker"] != "third"


def test_tokens_are_stored_hashed_and_never_shown(lab):
    token = lab.token("worker", "fourth")
    worker = lab.start_worker("fourth", "--token", token, environment={"ENCKE_TOKEN": token})
    with lab.holding(lab.ann):
        lab.run_count("--require", "worker=fourth")
    lab.call("backup", "pool.backup")
    files = [*(lab.folder / "broker").iterdir(), lab.folder / "pool.backup"]
    seen = b"".join(path.read_bytes() for path in files if path.is_file())
    seen += "".join(command.log() for command in lab.started).encode()
    for words in (["token", "list"], ["audit"], ["tuples", "rd", "*", "--all"], ["jobs", token]):
        done = lab.call(*words, "--json", status=None)
        seen += (done.stdout + done.stderr).encode()
    pid, *children = family(worker.process.pid)
    seen += Path(f"/proc/{pid}/cmdline").read_bytes()
    seen += b"".join(Path(f"/proc/{child}/environ").read_bytes() for child in children)
    assert children
    for text in (token, lab.admin, lab.ann):
        secret = text.split(".")[2]
        raw = base64.urlsafe_b64decode(secret + "==")
        assert secret.encode() not in seen and raw not in seen
        assert hashlib.sha256(raw).digest() in seen
    assert (lab.folder / "broker/authority.pem").stat().st_mode & 0o077 == 0
    worker.kill()
    until("it to leave", lambda: not lab.devices("fourth"))


def test_a_token_works_as_people_save_it(lab):
    wrapped = "\ufeff" + lab.bob[:76] + "\r\n" + lab.bob[76:] + "\r\n\r\n"
    report = lab.ask("doctor", "--token", "@" + lab.write("bob.token", wrapped))
    assert report["checks"][-1]["detail"] == "it knows you as the client bob"
    assert "cut short" in lab.refusal("jobs", "--token", lab.bob[:-20])
    assert "is empty" in lab.refusal("jobs", "--token", "@" + lab.write("none.token", ""))


def test_admins_actions_are_recorded_and_outlast_a_restart(empty):
    pool = empty.secure()
    pool.join("one")
    made = pool.ask("token", "create", "--role", "admin", "--name", "eve")
    with pool.holding(made["token"]):
        pool.call("drain", "one")
        pool.call("token", "revoke", pool.admin)
    pool.broker.kill()
    authority = pool.folder / "broker/authority.pem"
    authority.write_bytes(b"\xef\xbb\xbf" + authority.read_bytes().replace(b"\n", b"\r\n"))
    pool.start_broker("--listen", pool.address, "--listen", pool.socket)
    assert "was revoked" in pool.refusal("audit")
    with pool.holding(""):
        records = pool.ask("audit", "--broker", pool.socket)["records"]
    first = pool.admin.split(".")[1]
    assert [(one["user"], one["token"], one["action"]) for one in records[1:]] == [
        ("admin", first, f"create admin token {made['id']} for eve"),
        ("eve", made["id"], "drain one"),
        ("eve", made["id"], f"revoke admin token {first} for admin"),
    ]
    assert made["created"] <= records[2]["time"] <= records[3]["time"]
    assert "127.0.0.1" in records[3]["address"]


def test_users_tuples_of_one_key_outlast_a_restart(empty):
    pool = empty.secure()
    tokens = [pool.admin, pool.token("client"), pool.token("client")]
    for number, token in enumerate(tokens):
        pool.call("tuples", "out", "note", f"n={number}", "--key", "k", "--token", token)
    lease = pool.ask("tuples", "lease", "--ttl", "10m", "--token", tokens[1])["lease"]
    pool.broker.kill()
    pool.start_broker("--listen", pool.address)
    for number, token in enumerate(tokens):
        assert [one["fields"] for one in pool.tuples("note", "--token", token)] == [{"n": number}]
    pool.call("tuples", "lease", lease, "--token", tokens[1])
    assert "never granted" in pool.refusal("tuples", "lease", lease, "--token", tokens[2])
    assert "cannot revoke itself" in pool.refusal("token", "revoke", pool.admin)


def test_names_stay_text(lab):
    nasty = "\x1b[2J'\"; DROP TABLE tuples; <b>$(x)\nfake row"
    for words in (
        ["token", "create", "--role", "client", "--name", nasty],
        ["jobs", "--as", nasty],
    ):
        assert "\x1b" not in lab.refusal(*words)
    assert "\x1b" not in lab.refusal("drain", nasty)
    assert lab.ask("audit")["records"][-1]["action"] == "drain " + nasty
    table = lab.call("audit").stdout
    assert "\x1b" not in table and "\nfake row" not in table and "DROP TABLE" in table
    with lab.holding(lab.token("client")):
        lab.call("tuples", "out", "\x1b[2J'", f"field={nasty}", "--key", nasty)
        (found,) = lab.tuples("*")
        assert (found["type"], found["key"]) == ("\x1b[2J'", nasty)
        assert found["fields"] == {"field": nasty}
        assert "\x1b" not in lab.call("tuples", "rd", "*").stdout
        source = lab.write(nasty + ".cl", "kernel void k(global int* x) { x[0] = nothing; }")
        log = lab.call("run", source, "--global", 1, "--arg", "x=zeros:1", status=1).stderr
        assert "\x1b" not in log and "DROP TABLE" in log


def test_up_with_an_authority_needs_no_token_for_its_own_worker(empty):
    admin = empty.call("init", "--state", "both").stdout.strip()
    up = empty.start("up", "--state", "both", "--listen", "127.0.0.1:0", "--no-calibration")
    address = up.until("it listened", lambda: up.log().partition("listening on ")[2].split("\n")[0])
    empty.environment.update(ENCKE_BROKER=address, ENCKE_TOKEN=admin)
    with empty.holding(empty.token("client")):
        empty.collect(empty.submit("--tcp-only", size=LARGE), size=LARGE)


def test_a_cluster_keeps_the_same_rules_on_every_broker(empty):
    pool = empty
    pool.admin = pool.call("init", "--authority", "pool.pem").stdout.strip()
    pool.environment["ENCKE_TOKEN"] = pool.admin
    brokers = Brokers(pool, Etcd(pool), "--authority", "pool.pem")
    pool.flags = ["--tcp-only"]
    leader, (follower,) = brokers.leader(), brokers.followers()
    check_every_method(pool, follower)
    pool.join("one")
    pool.join("two")
    ann, bob = pool.token("client", "ann"), pool.token("client", "bob")
    pool.environment["ENCKE_BROKER"] = f"{follower},{leader}"
    with pool.holding(ann):
        buffer = use_every_path(pool)
        job = pool.submit(size=LARGE)
        pool.call("wait", job)
        pool.call("tuples", "out", "note", "--key", "k", "--token", pool.admin)
        pool.call("tuples", "out", "note", "--key", "k")
    with pool.holding(bob):
        assert "there is no job" in pool.refusal("explain", job)
        assert pool.tuples("*") == []
    pool.call("token", "revoke", bob)
    brokers.processes[leader].kill()
    with pool.holding(ann):
        pool.collect(job, size=LARGE)
        pool.assert_holds(buffer, step=0)
        assert len(pool.tuples("note")) == 1
    assert "was revoked" in pool.refusal("jobs", "--token", bob)


def test_a_backup_carries_every_user_and_token(lab, empty):
    with lab.holding(lab.token("client", "dee")):
        dee, job = lab.environment["ENCKE_TOKEN"], lab.submit(size=LARGE)
        lab.call("wait", job)
        lab.call("tuples", "out", "note")
    lab.call("backup", empty.folder / "pool.backup")
    empty.start_broker("--authority", lab.folder / "broker/authority.pem")
    empty.environment["ENCKE_TOKEN"] = ""
    assert "revoked after this backup" in empty.call("restore", "pool.backup").stderr
    with empty.holding(dee):
        empty.collect(job, size=LARGE)
        assert len(empty.tuples("*")) == 1
