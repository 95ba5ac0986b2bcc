"""The broker's web page and its metrics."""

import json
import re
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from context_loop import Loop
from harness import KERNELS, LARGE, STALLING
from local_pool import TIMEOUT_SECONDS, until
from web import fetch, page_of

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def lab(open_pool):
    """Ann's job `moved` has lost the worker `doomed`, and then ran on `spare`."""
    with open_pool() as pool:
        pool.secure("--web", "127.0.0.1:0")
        pool.url, _ = page_of(pool.broker)
        trusted = pool.folder / "broker/authority.pem"
        pool.get = lambda path, token=None, **more: fetch(
            pool.url + path, token, trusted=trusted, **more
        )
        pool.ann, pool.bob = pool.token("client", "ann"), pool.token("client", "bob")
        pool.join("spare")
        doomed = pool.join("doomed", environment=STALLING)
        with pool.holding(pool.ann):
            flags = ["--id", "moved", "--prefer", f"room={MARKUP}", "--prefer", "worker=doomed"]
            pool.submit(*flags, step=2, size=LARGE)
            pool.await_state("moved", "running")
            doomed.kill()
            pool.collect("moved", step=2, size=LARGE)
            pool.run_count()
        yield pool


def test_the_pools_rules_hold(lab):
    revoked = lab.token("admin")
    lab.call("token", "revoke", revoked)
    refusals = {None: 401, "nonsense": 401, revoked: 401, lab.token("worker"): 403}
    for path in ("api/overview", "api/jobs", "api/explain?id=moved", "metrics"):
        assert {token: lab.get(path, token)[0] for token in refusals} == refusals
        assert lab.get(path, lab.ann)[0] == 200
        assert lab.get(path, lab.admin, method="DELETE")[0] == 405
    for path in ("api/overview", "api/jobs", "metrics"):
        assert "moved" not in lab.get(path, lab.bob)[1]
    assert lab.get("api/explain?id=moved", lab.bob)[0] == 404
    assert lab.get("api/explain?id=moved&as=ann", lab.bob)[0] == 403
    assert lab.get("api/explain?id=moved&as=ann", lab.admin)[0] == 200
    assert len(json.loads(lab.get("api/jobs", lab.admin)[1])["histories"]) == 2
    assert lab.get("healthz") == (200, "ok\n")


def test_the_owners_socket_is_no_way_round_a_token(empty):
    token = empty.call("init", "--state", "broker").stdout.strip()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab"
    words = ["openssl", *request.split(), "-keyout", "web.key", "-out", "web.pem"]
    subprocess.run(words, cwd=empty.folder, check=True, capture_output=True)
    flags = ["--web", "127.0.0.1:0", "--web-cert", "web.pem", "--web-key"]
    assert "its unencrypted key" in empty.refusal("broker", "--state", "broker", *flags, "web.pem")
    url, _ = page_of(empty.start_broker(*flags, "web.key"))
    statuses = [
        fetch(url + "metrics", one, trusted=empty.folder / "web.pem")[0] for one in (None, token)
    ]
    assert statuses == [401, 200]


def test_without_an_authority_only_its_owner_has_the_key(empty):
    url, key = page_of(empty.start_broker("--web", "127.0.0.1:0"))
    assert [fetch(url + "metrics", one)[0] for one in (None, key[:-1], key)] == [401, 401, 200]
    taken = ["--listen", "unix:other.sock", "--state", "other", "--web", url.split("/")[2]]
    assert "cannot serve --web" in empty.call("broker", *taken, status=None).stderr
    empty.broker.process.terminate()
    assert empty.broker.wait() == 0
    url, _ = page_of(empty.start_broker("--web", "127.0.0.1:0", "--insecure"))
    assert fetch(url + "metrics")[0] == 200


def test_metrics(lab):
    families = text_string_to_metric_families(lab.get("metrics", lab.bob)[1])
    values = {
        (sample.name, *list(sample.labels.values())[:1]): sample.value
        for family in families
        for sample in family.samples
    }
    assert values["encke_jobs_finished_total", "succeeded"] == 2
    assert values["encke_job_seconds_bucket", "+Inf"] == values["encke_job_seconds_count",] == 2
    assert values["encke_failovers_total", "job"] == 1
    assert values["encke_device_attempts_total", "spare/cpu0"] == 2
    assert values["encke_rail_bytes_total", "the broker"] == 4 * LARGE


def test_metrics_count_a_contexts_launches_and_recoveries(empty):
    empty.secure("--web", "127.0.0.1:0")
    doomed = empty.join("a")
    loop = Loop(empty, "counted")
    empty.join("b")
    doomed.kill()
    loop.advance(on="b/cpu0")

    def values():
        url, trusted = page_of(empty.broker)[0] + "metrics", empty.folder / "broker/authority.pem"
        families = text_string_to_metric_families(fetch(url, empty.admin, trusted=trusted)[1])
        return {sample.name: sample.value for family in families for sample in family.samples}

    assert values()["encke_contexts"] == values()["encke_context_recoveries_total"] == 1
    loop.finish()
    assert values()["encke_contexts"] == values()["encke_context_moves_total"] == 0
    assert values()["encke_context_launches_total"] >= 50


@pytest.fixture
def browser(everything):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument("--" + flag)
    # Nothing but the broker can be reached.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as driver:
        driver.set_page_load_timeout(TIMEOUT_SECONDS)
        yield driver


def test_the_page_in_a_browser(lab, browser):
    def texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)"
        return browser.execute_script(script, selector)

    browser.get(lab.url)
    field = browser.find_element("id", "token")
    until("the question", field.is_displayed)
    field.send_keys(lab.ann + "\n")
    until("the timeline", lambda: len(texts("#timeline .mark")) == 3)
    assert texts("#timeline .name") == ["doomed/cpu0", "spare/cpu0"]
    assert len(texts("#accuracy circle")) == 2
    assert "the broker → spare" in texts("#rails td")
    assert "ann" in texts("#users td")
    assert texts("#totals .bad b") == ["doomed"]
    assert "moved" in texts("#failovers td")

    browser.find_element("id", "paused").click()
    browser.execute_script(
        "document.querySelector('#timeline .failed').dispatchEvent(new Event('click'))"
    )
    headings = until("the decision", lambda: texts("#decision h3"))
    assert headings == ["Attempt 1: placed on doomed/cpu0", "Attempt 2: placed on spare/cpu0"]
    # Two candidates, and then one with what it took.
    assert len(texts("#decision .bar")) == 4
    assert any(MARKUP in line for line in texts("#decision p"))
    assert texts("img") == []

    browser.find_element("id", "paused").click()
    with lab.holding(lab.bob):
        busy = lab.occupy()
        until("the running job", lambda: texts("#timeline .running")[:1])
        assert texts("#timeline .running")[0].startswith("another user's job")
        lab.call("cancel", busy)

    loop = Loop(lab, "heat", token=lab.ann)
    until("the context", lambda: texts("#contexts td")[:3] == ["heat", "active", "spare/cpu0"])
    browser.execute_script("document.querySelector('#contexts button').click()")
    until("its decision", lambda: texts("#decision h3") == ["Reservation 1: placed on spare/cpu0"])
    loop.finish()
    complaints = [entry["message"] for entry in browser.get_log("browser")]
    assert [line for line in complaints if not re.search(r"status of 40[13]", line)] == []


def test_the_page_shows_a_tuned_jobs_configuration_and_gain(empty, browser):
    empty.start_broker("--web", "127.0.0.1:0")
    empty.start_worker("solo")
    arguments = {"n": 256, "rounds": 200, "values": f"@{empty.values(256)}"}
    launch = "--global 256 --tune MODE=0,1 --arg halves=zeros:256"
    words = empty.words(KERNELS / "tunable.cl", launch, **arguments)[1:]
    empty.call("tune", *words)
    job = empty.ask("run", *words)["id"]

    browser.get("#key=".join(page_of(empty.broker)))
    browser.find_element("id", "job-id").send_keys(job + "\n")
    (chosen,) = until("the decision", lambda: browser.find_elements("css selector", ".chosen"))
    assert re.fullmatch(r"solo/cpu0 \(MODE=1, \d+\.\d times as fast in its trial\)", chosen.text)
    browser.set_window_size(1300, 700)
    panel = browser.find_element("id", "decision")
    assert panel.find_element("tag name", "table").size["width"] <= panel.size["width"]
