"""The flow in a real Node-RED: `python -m benchmarks.dashboards.node_red NODE_RED_COMMAND [SCREENSHOT.png]`."""

import json
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import urlopen

from playwright.sync_api import sync_playwright

from benchmarks.dashboards.checklist import Checklist, Server, every_sensor, station
from deploy.dashboards.embed import FLOW
from tests.support.basics import program, wait_for
from tests.support.broker import Broker, Subscriber, free_port
from tests.support.station import YOUNG_CANOPY

OFFLINE_S = 12
SETTLE_S = OFFLINE_S + 8  # long enough for an alert that should not come
MARKUP = "<b id=typed>bold</b> & {{name}}"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class Webhook:
    """Keeps what it accepts. `status` is its answer, or None to hang up."""

    def __init__(self):
        self.status, self.refused, self.alerts = 200, 0, []
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                alert, status = json.loads(self.rfile.read(int(self.headers["content-length"]))), hook.status
                hook.alerts += [alert] * (status == 200)
                hook.refused += status != 200
                if status:
                    self.send_response_only(status)
                    self.send_header("location", "/login")
                    self.end_headers()

            def do_GET(self):
                self.send_response_only(200)
                self.end_headers()

        server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}/hook/secret-token"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def ids(self, prefix):
        return [alert["id"] for alert in self.alerts if alert["id"].startswith(prefix)]

    def raised(self, problem):
        return [alert["station"] for alert in self.alerts if alert.get("problem") == problem]


class NodeRed(Server):
    """With the shipped flow, set up as the manual says, but with shorter waits."""

    def __init__(self, folder, command, broker, webhook):
        super().__init__(folder, [command, "--no-telemetry", "--userDir", folder, "--settings", folder / "settings.js"])
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        settings = {
            "uiHost": "127.0.0.1",
            "uiPort": port,
            "flowFile": "flows.json",
            "credentialSecret": False,
            "runtimeSyncDelivery": True,
            "mqttReconnectTime": 1000,
            "telemetry": {"enabled": False, "updateNotification": False},
            "editorTheme": {"tours": False, "palette": {"catalogues": []}},
        }
        (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)}")
        tab, link, *nodes = json.loads(FLOW.read_text(encoding="utf-8"))
        link |= {"broker": "127.0.0.1", "port": broker.port}
        chosen = {"OFFLINE_MINUTES": OFFLINE_S / 60, "RETRY_SECONDS": 1, "JOURNAL": folder / "alerts.jsonl"}
        tab["env"] = [each | {"value": str(chosen.get(each["name"], ""))} for each in tab["env"]]
        (folder / "flows.json").write_text(json.dumps([tab, link, *nodes]))
        (folder / "flows_cred.json").write_text(json.dumps({tab["id"]: {"WEBHOOK_URL": webhook.url}}))
        self.connections = 0

    def ready(self):
        return self.log.count("Connected to broker") > self.connections

    def stop(self, kill=False):
        super().stop(kill)
        self.connections = self.log.count("Connected to broker")

    def page(self):
        with urlopen(f"{self.url}/leafcast") as response:
            return response.read().decode()


def made_up(alert_id, hours=26, **fields):
    now = datetime.now(UTC).replace(microsecond=0)
    times = {"time": now + timedelta(hours=hours - 26), "valid_until": now + timedelta(hours=hours)}
    advice = {"id": alert_id, "block": "east", "model": "rubber-mildew", "basis": "simulated", "state": "act"}
    return advice | {"text": "east: dust 12 kg/ha"} | {key: each.isoformat() for key, each in times.items()} | fields


def forwarding(check, red, hook, heard, agent):
    def send(alert_id, **fields):
        heard.publish("leafcast/valley/alert", made_up(alert_id, **fields))

    agent.command("check", "--send-test-alert")
    check("the test alert reaches the webhook", lambda: hook.raised("test"), ["hill-1"])
    agent.command("scout", "东坡", *YOUNG_CANOPY)
    alert = heard.wait("leafcast/hill-1/alert", 60, state="act")
    check("so does a spray alert", lambda: hook.ids(alert["id"]), [alert["id"]])

    heard.publish("leafcast/valley/alert", "not JSON")
    for alert_id in ("twice-1", "twice-1", "twice-2"):
        send(alert_id)
    check("a redelivered alert is passed on once", lambda: hook.ids("twice"), ["twice-1", "twice-2"])

    for number, status in enumerate((503, 302, None)):
        hook.status, hook.refused = status, 0
        send(f"held-{number}", hours=1 / 3600 if number == 0 else 26)
        check(f"a webhook that answers {status} is tried again", lambda: hook.refused > 1, True)
    check("the page says what waits", lambda: "Alerts waiting for the webhook: 3" in red.page(), True)
    red.stop(kill=True)
    for number in range(3, 500):
        send(f"held-{number}")
    send("twice-1")
    hook.status = 200
    red.start()
    held = [f"held-{number}" for number in range(500)]
    check("500 alerts from before and during a kill arrive in order", lambda: hook.ids("held") == held, True, 60)
    lapsed = [each["id"] for each in hook.alerts if each.get("expired") and each["text"].startswith("Expired")]
    check("the one that lapsed meanwhile says so", lambda: lapsed, ["held-0"], 0)
    check("what was sent before the kill is not sent again", lambda: hook.ids("twice"), ["twice-1", "twice-2"], 0)

    def restart():
        for kill in (False, True) * 3:
            red.stop(kill)
            red.start()

    restarts, count = threading.Thread(target=restart), 0
    restarts.start()
    while restarts.is_alive():
        send(f"stream-{count}")
        count += 1
        time.sleep(0.02)
    check(
        f"none of {count} alerts is lost over three stops and three kills",
        lambda: len(set(hook.ids("stream"))),
        count,
        60,
    )
    print(f"      {sum(times - 1 for times in Counter(hook.ids('stream')).values())} came twice")


def watching(check, red, hook, heard, agent):
    heard.publish("leafcast/ridge/advice/east/rubber-mildew", made_up("never-alerted"), retain=True)
    agent.kill()
    agent.start()
    time.sleep(SETTLE_S)
    check("a blip raises nothing", lambda: hook.raised("offline"), [], 0)
    told = [each["block"] for each in hook.alerts].count("东坡")

    agent.kill()
    for block in ("east", "west"):
        heard.publish(f"leafcast/valley/advice/{block}/rubber-mildew", made_up(block, -1, block=block), retain=True)
    check("a station that stays offline raises an alert", lambda: hook.raised("offline"), ["hill-1"])
    check("expired advice raises one for the station", lambda: hook.raised("advice-expired"), ["valley"])
    red.stop()
    red.start()
    time.sleep(SETTLE_S)
    check(
        "a restart repeats neither",
        lambda: hook.raised("offline") + hook.raised("advice-expired"),
        ["hill-1", "valley"],
    )
    agent.start()
    check("its return is told", lambda: hook.raised("online"), ["hill-1"])
    check("advice to act whose alert never came is passed on", lambda: hook.ids("never"), ["never-alerted"], 100)
    check("and no other a second time", lambda: [each["block"] for each in hook.alerts].count("东坡"), told, 0)


def looking(check, red, heard, screenshot):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=[*QUIET, "--no-first-run"])
        page = browser.new_page(viewport={"width": 1280, "height": 560})
        page.goto(f"{red.url}/leafcast")
        check(
            "the page ranks the stations",
            page.locator("h2").all_inner_texts,
            ["hill-1\nonline", "ridge\nonline", "valley\noffline"],
            0,
        )
        check("and shows no expired dose", lambda: "kg/ha" in page.locator("section").last.inner_text(), False, 0)
        if screenshot:
            page.screenshot(path=screenshot, full_page=True)
        heard.publish("leafcast/valley/advice/east/rubber-mildew", made_up("markup", text=MARKUP))
        wait_for(lambda: "bold" in red.page())
        page.set_viewport_size({"width": 360, "height": 700})
        page.reload()
        check("users' text stays text", page.get_by_text(MARKUP).count, 1, 0)
        check("it fits a phone", lambda: page.evaluate("document.documentElement.scrollWidth"), 360, 0)

        page.goto(red.url)
        page.wait_for_selector(".red-ui-flow-node")
        invalid = "RED.nodes.filterNodes({}).filter(node => !node.valid).map(node => node.id)"
        check("the editor finds every node valid", lambda: page.evaluate(invalid), [], 0)


def main(command, screenshot=None):
    checks, hook = Checklist(), Webhook()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(folder))
        heard = stack.enter_context(Subscriber(broker, "leafcast/hill-1/alert"))
        red = stack.enter_context(NodeRed(folder / "node-red", command, broker, hook))
        agent = stack.enter_context(station(folder / "hill", broker, "hill-1", ["东坡"]))
        agent.play(16, every_sensor)
        forwarding(checks.equal, red, hook, heard, agent)
        watching(checks.equal, red, hook, heard, agent)
        heard.publish("leafcast/valley/status", "offline", retain=True)
        heard.publish("leafcast/ridge/weather", {"time": made_up("")["time"], "temperature": 21.5, "humidity": 88})
        looking(checks.equal, red, heard, screenshot)
        broker.stop()
        checks.equal("a broker that stays down raises an alert", lambda: hook.raised("broker"), [""])
        errors = [line for line in red.log.splitlines() if "[error]" in line or "secret-token" in line]
        checks.equal("Node-RED logged no error, nor the webhook's address", lambda: errors, [], 0)
    return checks.failed > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
