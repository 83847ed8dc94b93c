"""The page in headless Chromium. STADDLE_SCREENSHOTS names a directory for a picture of each state."""

import os
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from harness.support import HOST, PATIENCE_SECONDS
from watched import SUPERUSER

# No name holds a slash, but a path can spell the whole tag.
SCRIPT = "<script>window.hacked=1<"
# In HDFS's order, which is that of signed bytes.
NAMES = ["日本語", "<img src=x onerror=window.hacked=1>", "a b+c&d#e?f%2F\"'.txt", "script>"]

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        options = ["--no-proxy-server", f"--host-resolver-rules=MAP *.test {HOST}"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)


@pytest.fixture
def page(browser, cluster):
    """Fails the test if a script fails, the policy is broken, or anything is asked of another site."""
    with browser.new_context(viewport={"width": 1240, "height": 900}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        ports = tuple(url[url.rindex(":") :] + "/" for url in cluster.urls.values())
        page.on("request", lambda it: any(port in it.url for port in ports) or faults.append(it.url))
        page.on("dialog", faults.append)
        yield page
        assert faults == []


@contextmanager
def another_site():
    """The address of an empty page."""

    class Empty(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<title>Another site</title>")

    with ThreadingHTTPServer((HOST, 0), Empty) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://site.test:{server.server_port}/"
        server.shutdown()


def look(page, name):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "the page is too wide"
    if directory := os.environ.get("STADDLE_SCREENSHOTS"):
        page.screenshot(path=Path(directory) / f"{name}.png", full_page=True)


def test_the_page_follows_a_failover_and_marks_what_is_stale(cluster, page):
    active, standby = cluster.roles()
    cluster.put("/file")
    page.goto(cluster.urls[active])
    verdict = page.locator("#verdict")
    expect(verdict).to_have_attribute("data-answer", cluster.wait_for_findings(active)["verdict"]["answer"])
    expect(page.locator("#namenodes li", has_text=active).first).to_contain_text("ZKFC won the election")
    expect(page.locator("#journalnodes li", has_text="up to date")).to_have_count(3)
    expect(page.locator("#worst-racks .cells i.good")).to_have_count(3)
    expect(page.locator('#latency .line:not([d=""])').first).to_be_attached()
    look(page, "overview")

    cluster.kill(active)
    expect(verdict).to_contain_text(f"{active} does not answer. The figures here are from")
    expect(verdict).to_have_attribute("data-answer", "unknown")
    expect(page.locator("#overview")).to_have_css("opacity", "0.45")
    look(page, "stale")

    page.get_by_role("link", name=f"Ask {standby}").click()
    expect(page.locator("#served-by")).to_have_text(f"Served by {standby} active")
    expect(page.locator("#terms li").first).to_contain_text(f"{standby} became active")
    expect(page.locator("#terms li").first).to_contain_text("ended without a handover")
    expect(verdict).to_have_attribute("data-answer", "attention")
    look(page, "failed-over")

    cluster.restart(active)
    expect(page.locator("#namenodes .badge", has_text="standby")).to_have_count(1)
    for node in ("jn1", "jn2"):
        cluster.kill(node)
    expect(verdict).to_have_attribute("data-answer", "outage")
    expect(page.locator("#tiles dd").first).to_have_text("?")
    page.emulate_media(color_scheme="dark")
    look(page, "outage")
    page.set_viewport_size({"width": 360, "height": 740})
    look(page, "narrow")


def test_an_answer_that_cannot_be_drawn_leaves_no_old_verdict(cluster, browser):
    active, _ = cluster.roles()
    answer = cluster.wait_for_findings(active)["verdict"]["answer"]
    newer = cluster.json(active, "/api/cluster") | {
        "verdict": {"answer": "of a later release", "findings": []}
    }
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(cluster.urls[active])
        verdict = page.locator("#verdict")
        expect(verdict).to_have_attribute("data-answer", answer)
        page.route("**/api/cluster", lambda route: route.fulfill(json=newer))
        expect(verdict).to_have_attribute("data-answer", "unknown")
        page.unroute("**/api/cluster")
        expect(verdict).to_have_attribute("data-answer", answer)


def test_names_stay_text_and_permissions_hold(cluster, page):
    active, standby = cluster.roles()
    cluster.mkdirs(active, f"/{SCRIPT}")
    cluster.mkdirs(active, "/private/inner")
    cluster.run("fs", "-chmod", "700", "/private")
    for number, name in enumerate(NAMES):
        cluster.put(f"/{number}", "<script>window.hacked=1</script>")
        cluster.rename(active, f"/{number}", f"/{SCRIPT}/{name}")

    page.goto(cluster.urls[standby] + "/#files")
    page.get_by_role("link", name=f"Browse on {active}").click()
    page.get_by_role("link", name=SCRIPT).click()
    expect(page.locator("#listing .name")).to_have_text(NAMES)
    look(page, "files")
    for name in NAMES:
        page.locator("#listing").get_by_role("link", name=name, exact=True).click()
        expect(page.locator("#crumbs a")).to_have_text(["root", SCRIPT, name])
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        assert download.value.path().read_text() == "<script>window.hacked=1</script>"
        look(page, "file")
        page.go_back()
    assert page.evaluate("[window.hacked, document.scripts.length, document.images.length]") == [None, 1, 1]

    page.get_by_label("Path", exact=True).first.fill("/private")
    page.get_by_role("button", name="Open").click()
    expect(page.locator("#listing")).to_contain_text("Permission denied: user=dr.who")
    look(page, "denied")
    page.get_by_label("As user").fill(SUPERUSER)
    page.get_by_role("button", name="Open").click()
    expect(page.locator("#listing .name")).to_have_text(["inner"])


def test_a_large_directory_and_thousands_of_datanodes_are_paged(cluster, page):
    active, _ = cluster.roles()
    cluster.run("fs", "-mkdir", "-p", *(f"/big/{number:04}" for number in range(1150)))
    page.goto(cluster.urls[active] + "/#files?path=/big")
    names = page.locator("#listing .name")
    expect(page.locator("#listing .pager")).to_contain_text("100 entries, and 1,050 more")
    page.get_by_role("link", name="Next").click()
    expect(names.first).to_have_text("0100")
    page.get_by_role("link", name="Previous").click()
    expect(names.first).to_have_text("0000")
    page.get_by_label("Start after").fill("1139")
    page.keyboard.press("Enter")
    expect(names).to_have_text([str(number) for number in range(1140, 1150)])

    # One real DataNode's row, multiplied.
    model = cluster.json(active, "/api/datanodes")[0]
    rows = [model | {"host": f"worker{n}", "rack": f"/east/r{n // 40}", "uuid": str(n)} for n in range(5000)]
    rows[4321] |= {"contact": "dead", "host": NAMES[1]}
    page.route("**/api/datanodes", lambda route: route.fulfill(json=rows))
    page.get_by_role("link", name="DataNodes", exact=True).click()
    expect(page.locator("#node-range")).to_have_text("1–50 of 5,000")  # noqa: RUF001
    expect(page.locator("#node-table tbody tr").first).to_contain_text(NAMES[1])
    expect(page.locator("#racks .rack").first).to_contain_text("/east/r1081 down")
    look(page, "datanodes")
    page.locator("#racks .rack").first.click()
    expect(page.locator("#node-table tbody tr")).to_have_count(40)
    page.get_by_label("Find").fill("worker4333")
    expect(page.locator("#node-table tbody tr")).to_have_count(1)
    page.set_viewport_size({"width": 360, "height": 740})
    look(page, "narrow-datanodes")


def test_another_site_can_neither_read_nor_change_files(cluster, browser):
    active, _ = cluster.roles()
    cluster.put("/file", "window.stolen = 1")
    query = f"user.name={SUPERUSER}&namenoderpcaddress=local"
    namenode, datanode = (f"{cluster.urls[node]}/webhdfs/v1/file?{query}" for node in (active, "dn1"))
    with browser.new_context() as context, another_site() as site:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(site)
        for method, url in [
            ("POST", f"{namenode}&op=TRUNCATE&newlength=0"),
            ("POST", f"{datanode}&op=APPEND"),
        ]:
            send = "([method, url]) => fetch(url, {method, mode: 'no-cors', body: 'more'}).catch(() => {})"
            page.evaluate(send, [method, url])
        for url in (namenode, datanode):
            with pytest.raises(Error):
                page.add_script_tag(url=f"{url}&op=OPEN")
        page.evaluate("url => { location = url }", f"{namenode}&op=OPEN")
        expect(page.locator("body")).to_contain_text("A page of another site may not use this address")

        # A site that has pointed its own name at the NameNode.
        for target in (namenode + "&op=GETFILESTATUS", cluster.urls[active]):
            assert page.goto(target.replace(HOST, "rebound.test")).status == 403
            expect(page.locator("body")).to_contain_text("staddle.http.allowed-hosts")
    assert cluster.run("fs", "-cat", "/file") == "window.stolen = 1"
    for node in (active, "dn1"):
        assert "another site" in cluster.log(node).read_text()
