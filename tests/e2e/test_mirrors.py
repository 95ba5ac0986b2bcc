"""In a cluster, large inputs and kept results are on two nodes."""

import os
import shutil

from harness import LARGE
from local_pool import until


def copies(pool, folder):
    return len(list((pool.folder / folder).glob("pool-*/*.buffer"))) + len(
        list((pool.folder / folder).glob("mirrors/*.buffer"))
    )


def destroy(pool, command, folder):
    command.kill()
    shutil.rmtree(pool.folder / folder)


def destroy_broker(pool, brokers, address):
    destroy(pool, brokers.processes[address], brokers.state_folder(address))


def await_safety(brokers, members):
    def safe():
        state = brokers.state()
        return state["leader"] and len(state["members"]) == members and not state["exposed_buffers"]

    until("every buffer to be on two nodes", safe)


def test_buffers_outlast_one_lost_disk_after_another(empty, etcd_pool):
    brokers = etcd_pool(empty, count=3)
    worker = empty.start_worker("solo")
    finished = [empty.submit(step=step, size=LARGE) for step in range(1, 7)]
    for job in finished:
        empty.await_state(job, "succeeded")
    waiting = empty.submit("--require", "worker=late", step=9, size=LARGE)
    folders = [brokers.state_folder(address) for address in brokers.addresses]
    until("the inputs of finished jobs to go", lambda: sum(copies(empty, f) for f in folders) == 14)

    destroy_broker(empty, brokers, brokers.leader())
    # Whoever leads now has about half of them.
    for step, job in enumerate(finished, 1):
        empty.collect(job, step, LARGE)
    await_safety(brokers, 2)
    destroy_broker(empty, brokers, brokers.leader())
    await_safety(brokers, 1)
    assert copies(empty, "worker-solo") == 7

    last = brokers.leader()
    destroy_broker(empty, brokers, last)
    brokers.start(last)
    empty.start_worker("late")
    empty.collect(waiting, 9, LARGE)
    empty.collect(finished[0], 1, LARGE)
    assert worker.process.poll() is None


def test_a_copy_that_no_leader_recorded_is_found(empty, etcd_pool):
    brokers = etcd_pool(empty, count=2)
    job = empty.submit(step=9, size=LARGE)
    leader, (follower,) = brokers.leader(), brokers.followers()
    (copy,) = (empty.folder / brokers.state_folder(follower)).glob("pool-*/*.buffer")
    for folder in ("worker-solo", "worker-solo/mirrors"):
        (empty.folder / folder).mkdir(mode=0o700)
    shutil.copy(copy, empty.folder / "worker-solo/mirrors")

    destroy_broker(empty, brokers, follower)
    destroy_broker(empty, brokers, leader)
    brokers.start(leader)
    empty.start_worker("solo")
    empty.collect(job, 9, LARGE)


def test_a_broker_that_is_alone_takes_no_large_input(empty, etcd_pool):
    etcd_pool(empty, "--retain-age", "2s", count=1)
    assert "on two nodes, and this broker is alone" in empty.refusal(
        *empty.count(1, LARGE), "--detach"
    )
    assert empty.jobs() == {}
    empty.start_worker("solo")
    job = empty.submit("--require", "kind=gpu", size=LARGE)
    assert copies(empty, "worker-solo") == 1
    empty.call("cancel", job)
    until("its copy to go", lambda: copies(empty, "worker-solo") == 0)
    assert empty.tuples("mirror") == []


def test_a_follower_that_comes_back_empty_gets_its_copies_again(empty, etcd_pool):
    brokers = etcd_pool(empty)
    empty.submit(size=LARGE)
    (follower,) = brokers.followers()
    destroy_broker(empty, brokers, follower)
    brokers.start(follower)
    until("its copy", lambda: copies(empty, brokers.state_folder(follower)) == 1)


def test_durable_buffers_outlast_their_worker(empty, etcd_pool):
    etcd_pool(empty)
    first = empty.start_worker("first")
    put = empty.put("first")
    empty.call(*empty.next(f"buffer:{put}", 2), "--detach", "--id", "kept")
    empty.await_state("kept", "succeeded")
    destroy(empty, first, "worker-first")
    until(
        "the worker to be missed",
        lambda: {b["state"] for b in empty.buffers().values()} == {"stored"},
    )

    empty.start_worker("second")
    empty.assert_holds("kept:out", 2)
    empty.call(*empty.next(f"buffer:{put}", 3), "--id", "after")
    empty.assert_holds("after:out", 3)
    assert sorted(empty.jobs()) == ["after", "kept"]
    empty.call("buffer", "drop", put, "kept:out", "after:out")
    until("the store to let go", lambda: empty.tuples("mirror") == [])


def test_the_worker_in_a_brokers_own_process_is_no_second_node(empty, etcd_pool):
    brokers = etcd_pool(empty, count=1)
    flags = ("--etcd", brokers.etcd.urls, "--pool", "joined", "--no-calibration")
    both = empty.start("up", "--listen", "unix:both.sock", "--state", "both", *flags)
    both.until("its worker joined", lambda: "joined unix" in both.log())
    words = (*empty.count(1, LARGE), "--detach", "--broker", "unix:both.sock")
    assert "this broker is alone" in empty.refusal(*words)


def test_a_leader_whose_disk_fills_gives_way_and_no_job_fails(empty, etcd_pool, privileged):
    brokers = etcd_pool(empty, count=1)
    (roomy,) = brokers.addresses
    brokers.processes[roomy].kill()
    (empty.folder / "small").mkdir()
    words = [
        "broker",
        "--etcd",
        brokers.etcd.urls,
        "--pool",
        brokers.name,
        "--state",
        "small/state",
    ]
    mount = 'mount -t tmpfs -o size=200m tmpfs small && exec "$@"'
    listen = ["--listen", "unix:small.sock"]
    small = empty.spawn(
        "small", ["unshare", "--mount", "sh", "-c", mount, "sh", empty.program, *words, *listen]
    )
    small.until("it led", lambda: "leading in term" in small.log())
    empty.environment["ENCKE_BROKER"] = f"unix:{empty.folder}/small.sock,{roomy}"
    worker = empty.start_worker("solo")
    empty.call("drain", "solo")
    job = empty.submit(size=LARGE)

    with open(f"/proc/{small.process.pid}/root/{empty.folder}/small/junk", "wb") as junk:
        os.posix_fallocate(junk.fileno(), 0, 150 << 20)
    assert "no room for" in empty.refusal(*empty.count(2, LARGE), "--detach")
    empty.call("resume", "solo")
    until("the job to wait", lambda: "waits for the broker's store" in worker.log())
    until("`cluster` to tell", lambda: brokers.state()["members"][0]["disk_full"])

    brokers.start(roomy)
    assert empty.collect(job, size=LARGE)["attempts"] == 1
    assert brokers.leader() == roomy
