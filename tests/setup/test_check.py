import socket

from tests.support.basics import json_lines, wait_for
from tests.support.broker import Broker, Subscriber
from tests.support.schemas import validate
from tests.support.station import TOPIC, Agent

SOUND = {"temperature": 22.5, "humidity": 80, "rain": 0}


def check(agent, *words, status=0):
    results = json_lines(agent.command("check", "--json", "--seconds", "2", *words, status=status).stdout)
    found = {}
    for result in results:
        found[result["check"], result["state"]] = found.get((result["check"], result["state"]), "") + result["text"]
    return found


def test_sound_station_passes_and_the_test_alert_arrives(tmp_path):
    with Broker(tmp_path) as broker, Subscriber(broker) as heard:
        agent = Agent(tmp_path, broker)
        with agent.station:
            agent.station.send(SOUND)
            found = check(agent, "--send-test-alert")
        validate("alert", heard.wait(f"{TOPIC}/alert", problem="test"))
        assert not heard.payloads(f"{TOPIC}/status")
    assert "temperature 22.5 °C" in found["port", "ok"]
    assert "has its sensors" in found["models", "ok"]
    assert {("disk", "ok"), ("broker", "ok"), ("alert", "ok")} <= found.keys()


def test_each_fault_is_named_with_its_likely_cause(tmp_path):
    with Broker(tmp_path, users={"hill-1": "right"}) as broker:
        agent = Agent(tmp_path, broker, mqtt='username = "hill-1"\npassword = "wrong"', longitude=-109.5)
        with agent.station:
            agent.station.send({"temperature": 72.5, "rain": 0})
            found = check(agent, status=2)
    assert "unit" in found["sensors", "fail"]
    assert "password" in found["broker", "fail"]
    assert "humidity" in found["models", "fail"]
    assert "west is negative" in found["clock", "warn"]
    found = check(agent, status=2)
    assert "no such port" in found["port", "fail"]
    assert "nothing listens" in found["broker", "fail"]


def test_page_port_held_by_another_is_named_whether_or_not_the_station_runs(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        agent = Agent(tmp_path, extra=f'[page]\nhost = "127.0.0.1"\nport = {other.getsockname()[1]}\n')
        with agent.station:
            agent.station.send(SOUND)
            assert "already in use" in check(agent)["page", "warn"]
        with agent:
            wait_for(lambda: "already in use" in agent.command("status").stdout)
            assert "already in use" in check(agent)["page", "warn"]


def test_refused_test_alert_is_a_failure(tmp_path):
    with Broker(tmp_path, acl="topic read #\n") as broker:
        assert "Not authorized" in check(Agent(tmp_path, broker), "--send-test-alert", status=2)["alert", "fail"]


def test_running_station_is_checked_without_disturbing_it(tmp_path):
    with Broker(tmp_path) as broker, Subscriber(broker) as heard, Agent(tmp_path, broker) as agent:
        count = agent.play(days=1)
        wait_for(lambda: len(heard.payloads(f"{TOPIC}/weather")) == count)
        found = check(agent, "--send-test-alert")
        heard.wait(f"{TOPIC}/alert", problem="test")
        assert heard.payloads(f"{TOPIC}/status") == ["online"]
    assert "humidity" in found["port", "ok"] and ("alert", "ok") in found
