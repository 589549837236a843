"""The console in Chromium."""

import http.server
import json
import re
import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from clients import WAIT, bounds, consumer, producer, send, take
from cluster import HOST, Cluster, eventually
from console import ALICE, EPOCH_MS, ROOT, address, admit_alice, call, commit, get, stock

# Chromium resolves no name but these two, so it reaches nothing but the tests' own servers.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    f"--host-resolver-rules=MAP other.test {HOST}, MAP * ~NOTFOUND, EXCLUDE {HOST}",
]
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'

expect.set_options(timeout=WAIT * 1000)


@pytest.fixture(scope="module")
def browser(request):
    if request.config.getoption("--kafka"):
        pytest.skip("Kafka has no console")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture(scope="module")
def node(browser, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("console")) as cluster:
        stock(cluster)
        yield cluster


@pytest.fixture(scope="module")
def secured(browser, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("console-acls"), superuser=ROOT) as cluster:
        stock(cluster)
        admit_alice(cluster)
        yield cluster


@contextmanager
def console(browser, cluster, **options):
    """A tab in which no script may fail, break the content policy or ask another host."""
    faults = []
    own = f"{address(cluster)}/"
    with browser.new_context(base_url=own, timezone_id="Asia/Kolkata", **options) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda it: it.url.startswith(own) or faults.append(it.url))
        page.on("console", lambda it: "Security Policy" in it.text and faults.append(it.text))
        yield page
    assert faults == []


@pytest.fixture
def page(browser, node):
    with console(browser, node) as page:
        yield page


def figure(page, label):
    return page.locator(f".figures dt:text-is('{label}') + dd")


def keys(page):
    return page.locator("tr.summary td:nth-child(4)")


def test_the_overview_shows_health_and_charts_traffic(page, node, name):
    page.goto("/")
    expect(figure(page, "Cluster")).to_have_text("Healthy")
    expect(page.get_by_role("row", name=node.bootstrap)).to_contain_text("controller")
    expect(page.get_by_role("heading", name="Node 1")).to_contain_text("2 shards")
    client = producer(node)

    def charted():
        send(client, name, [b"x" * 100_000])
        legends = " ".join(page.locator(".legend").all_text_contents())
        return re.search(r"Produced \S+ [kM]B/s.*?Median \d", legends)

    eventually(charted, what="the traffic showing")
    chart = page.locator(".chart", has_text="Throughput")
    expect(chart.locator(".curve").first).to_have_attribute("d", re.compile(r"^M[\d.]+,\d"))
    chart.locator("svg").hover()
    expect(chart.locator(".times")).to_contain_text("at ")


def test_the_overview_keeps_a_selection_when_it_would_reload(page, node):
    page.clock.install()
    page.goto("/")
    page.get_by_role("cell", name=node.bootstrap).locator("code").select_text()
    asked = []
    page.on("request", lambda it: asked.append(it.url))
    page.clock.run_for(11_000)
    assert page.evaluate("getSelection().toString()") == node.bootstrap
    assert not [url for url in asked if "api/cluster" in url]
    page.evaluate("getSelection().empty()")
    with page.expect_request("**/api/cluster"):
        page.clock.run_for(6000)


def test_rates_and_percentiles_come_from_the_change_in_totals(page):
    def totals(time_ms, amount, counts):
        names = ["produced_bytes", "produced_records", "fetched_bytes", "requests"]
        latency = {"le_seconds": [1, 3], "produce": counts, "fetch": [0, 0, 0]}
        rest = {"time_ms": time_ms, "shard_busy_seconds": [0, amount / 100], "latency": latency}
        return dict.fromkeys(names, amount) | rest

    page.goto("/")
    rates = "async (pair) => (await import('/console/samples.js')).rates(...pair)"
    before = totals(1000, 100, [500, 0, 0])
    sample = page.evaluate(rates, [before, totals(3000, 200, [500, 80, 20])])
    assert (sample["requests"], sample["mean_load"], sample["highest_load"]) == (50, 0.25, 0.5)
    assert (sample["produce_median"], sample["produce_p99"]) == (2.25, 3)
    assert sample["fetch_median"] is None
    assert page.evaluate(rates, [before, totals(3000, 1, [0, 0, 0])]) == {"time": 3000}


def test_a_topic_is_found_and_browsed_and_each_view_has_an_address(page):
    page.goto("/#/topics?search=none")
    expect(page.get_by_text("No topic matches")).to_be_visible()
    page.get_by_label("Search topics").fill("ORD")
    page.get_by_role("link", name="orders").click()
    expect(figure(page, "Records")).to_have_text("120")
    expect(keys(page).first).to_have_text("order-119")
    page.get_by_role("button", name="Older").click()
    expect(keys(page).first).to_have_text("order-69")
    page.go_back()
    expect(keys(page).first).to_have_text("order-119")

    page.get_by_label("Start from").select_option("offset")
    for label, text in [("Partition", "1"), ("Offset", "38")]:
        page.get_by_role("textbox", name=label).fill(text)
        page.keyboard.press("Enter")
    expect(keys(page)).to_have_text(["order-115", "order-118"])
    page.reload()
    expect(keys(page)).to_have_text(["order-115", "order-118"])

    page.goto(f"/#/topics/orders?from=time&at={EPOCH_MS + 119_000}")
    expect(keys(page)).to_have_text(["order-118", "order-119"])
    earlier = page.evaluate("(ms) => new Date(ms).toLocaleString('sv')", EPOCH_MS + 60_000)
    page.get_by_label("Local time").fill(earlier.replace(" ", "T").removesuffix(":00"))
    expect(page.locator("tr.summary").first).to_contain_text(f"{earlier}.000219order-59")

    page.get_by_role("link", name="Settings").click()
    expect(page.locator("tbody td").first).to_have_text("retention.ms")


def test_long_lists_have_pages_that_fit_a_phone(page, node, name):
    node.create_topic(name, 60)
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(f"/#/topics/{name}/partitions")
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("51–60 of 60")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="59", exact=True).click()
    expect(page.get_by_text("No records")).to_be_visible()


def test_records_are_shown_exactly_and_only_as_text(page, node, name):
    document = '{"id":12345678901234567890,"id":1.10,"list":[ ],"say":"a\\",{b"}'
    records = [
        {"key": MARKUP, "value": MARKUP, "headers": [(MARKUP, MARKUP)]},
        {"key": "", "value": document},
        {"key": "a\u202e\u200f\u2060b", "value": b"\x00\x01AB\xff"},
        {"value": "x" * 100_000 + "END"},
    ]
    node.create_topic(name)
    send(producer(node), name, records)
    page.goto(f"/#/topics/{name}?from=oldest")
    expect(keys(page)).to_have_text([MARKUP, "empty", "a\\u202e\\u200f\\u2060b", "null"])
    for toggle in page.locator(".toggle").all():
        toggle.click()
    markup, pretty, binary, large = page.locator(".details").all()
    expect(markup.locator("pre")).to_have_text([MARKUP, MARKUP, f"{MARKUP}: {MARKUP}"])
    expect(page.locator("main img, main b")).to_have_count(0)
    lines = ['"id": 12345678901234567890', '"id": 1.10', '"list": []', '"say": "a\\",{b"']
    assert pretty.locator("pre").text_content() == "{\n  " + ",\n  ".join(lines) + "\n}"
    expect(binary.locator("pre").last).to_have_text("00000000 00 01 41 42 ff ..AB.")
    expect(large).to_contain_text("the first 41.9 kB of 100 kB")
    large.get_by_role("link", name="Open this record alone").click()
    expect(page.locator("pre", has_text="xEND")).to_be_visible()


def test_a_group_of_any_name_shows_its_lag_and_members(page, node):
    group = f"../{MARKUP} 100%?#é"
    commit(node, group, ("orders", 0, 40), ("orders", 1, 33), ("orders", 2, 40))
    with consumer(node, group, client_id="the-reader") as member:
        member.subscribe(["orders"])
        take(member, 1)
        page.goto("/#/groups")
        page.get_by_role("link", name=group).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(group)
        expect(figure(page, "Lag")).to_have_text("7")
        page.get_by_role("link", name="Members").click()
        expect(page.get_by_role("row", name=f"the-reader – {HOST} 3 7")).to_be_visible()
    page.get_by_role("link", name="Lag").click()
    page.get_by_role("link", name="33").click()
    expect(keys(page).first).to_have_text("order-100")


def test_a_failure_is_explained_and_can_be_retried(page):
    page.goto("/#/topics/a%")
    expect(page.get_by_role("alert")).to_contain_text("That cannot be shown")
    page.context.set_offline(True)
    page.get_by_role("link", name="Groups").first.click()
    expect(page.get_by_role("alert")).to_contain_text("The node cannot be reached")
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("link", name="billing")).to_be_visible()


def test_a_user_sees_what_the_acls_allow_and_no_more(browser, secured):
    login = dict(zip(("username", "password"), ALICE, strict=True))
    with console(browser, secured, http_credentials=login) as page:
        page.goto("/")
        expect(page.locator("#session")).to_contain_text("User:alice")
        expect(page.get_by_text("do not let you see the cluster's health")).to_be_visible()
        expect(page.get_by_role("row", name=secured.bootstrap)).to_be_visible()
        page.goto("/#/topics?show=all")
        expect(page.locator("tbody a")).to_have_text(["listed", "orders"])
        page.get_by_role("link", name="listed").click()
        expect(figure(page, "Records")).to_have_text("1")
        expect(page.get_by_role("alert")).to_contain_text("You do not have access")
        page.goto("/#/topics/orders")
        expect(keys(page).first).to_have_text("order-119")
        page.goto("/#/groups")
        expect(page.locator("tbody td")).to_have_text(["billing", "Empty", "orders", "0", "45"])
    assert get(secured, "group", ROOT, group="billing")["lag"] == 46


@pytest.mark.parametrize(
    "path", ["topic", "partitions", "settings", "records", "group", "topics", "groups", "cluster"]
)
def test_no_call_works_without_a_login_or_reveals_what_is_hidden(secured, path):
    lists = path in ("topics", "groups", "cluster")
    hidden = {} if lists else {"group": "spies"} if path == "group" else {"topic": "secrets"}
    assert call(secured, path, **hidden)[0] == 401
    assert call(secured, path, ROOT, **hidden)[0] == 200
    status, reply = call(secured, path, ALICE, **hidden)
    assert status == (200 if lists else 403)
    assert not lists or not re.search("secrets|spies|node-1", json.dumps(reply))


class OtherSite(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><title>Another site</title><body>")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def other_port():
    with http.server.ThreadingHTTPServer((HOST, 0), OtherSite) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


FETCH = """([url, options]) => fetch(url, options).then((reply) => reply.status, () => "blocked")"""
ADD = """([tag, fields]) => new Promise((done) => {
  const made = Object.assign(document.createElement(tag), fields, { onload: done, onerror: done });
  document.body.append(made);
})"""


@pytest.mark.parametrize("host", ["other.test", HOST])
def test_another_site_can_neither_read_nor_write_nor_frame(browser, node, other_port, host, name):
    node.create_topic(name)
    own = address(node)
    post = {
        "method": "POST",
        "headers": {"Content-Type": "application/vnd.kafka.json.v2+json"},
        "body": json.dumps({"records": [{"value": 1}]}),
    }
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"http://{host}:{other_port}/")
        assert page.evaluate(FETCH, [f"{own}/console/api/topics", {}]) == "blocked"
        for mode in ("cors", "no-cors"):
            page.evaluate(FETCH, [f"{own}/topics/{name}", post | {"mode": mode}])
        page.evaluate(ADD, ["iframe", {"src": own}])
        assert [frame.title() for frame in page.frames if "Ringwake" in frame.title()] == []
        assert bounds(node, name) == (0, 0)

        # A link from there does open the console, and the same request then works.
        page.evaluate("(url) => location.assign(url)", f"{own}/#/topics/{name}")
        expect(page.get_by_text("No records")).to_be_visible()
        assert page.evaluate(FETCH, [f"/topics/{name}", post]) == 200
        assert bounds(node, name) == (0, 1)


def test_another_site_gains_nothing_by_pointing_its_name_at_the_node(browser, node):
    with browser.new_context() as context:
        url = f"http://other.test:{node.nodes[0].http_port}/console/api/topics"
        reply = context.new_page().goto(url)
        assert reply.status in (403, 421) and "orders" not in reply.text()
