"""The station's health: as figures for programs, and in words with what to do for people."""

import shutil
from typing import Any, Literal

from msgspec import Struct

from agent import __version__
from agent.config import Config, Station
from agent.language.messages import Message, say
from agent.service.instance import is_running
from agent.store import outbox, state, weather
from agent.store.database import Database
from agent.weather.times import iso

KEY = "health"
LOW_DISK_MB = 100  # over ten years of records, but an upgrade or a rebuild needs room too

ClockTrust = Literal["confirmed", "unconfirmed", "wrong"]


class Problem(Struct, frozen=True):
    key: str  # such as "disk" or "sensor/humidity"; the same for as long as the problem lasts
    what: Message
    fix: Message
    urgent: bool = True  # advice or records are at stake, so it raises an alert


class Findings(Struct, frozen=True, kw_only=True):
    """What only the recorder can know. It stores this whenever it changes."""

    clock: ClockTrust = "unconfirmed"
    broker: Literal["none", "connected", "down"] = "none"
    models: dict[str, str] = {}  # name to version
    sensor_faults: dict[str, str] = {}  # field to kind of fault
    problems: list[Problem] = []


class Health(Findings, frozen=True, kw_only=True):
    time: int
    running: bool
    last_record: int | None
    disk_free_mb: int
    backlog: int  # messages that wait for the broker

    def payload(self, station: Station) -> dict[str, Any]:
        language = station.language
        sentences = [f"{each.what.render(language)} {each.fix.render(language)}" for each in self.problems]
        return {
            "time": iso(self.time, station.zone),
            "station": station.id,
            "state": "fault" if any(problem.urgent for problem in self.problems) else "ok",
            "agent": __version__,
            "last_record": self.last_record and iso(self.last_record, station.zone),
            "clock": self.clock,
            "disk_free_mb": self.disk_free_mb,
            "backlog": self.backlog,
            "models": self.models,
            "sensor_faults": self.sensor_faults,
            "problems": sentences,
        }


def disk_free_mb(station: Station) -> int:
    return shutil.disk_usage(station.data_dir).free // 1_000_000


def read(config: Config, database: Database, now: float) -> Health:
    """For any process: the recorder's last findings, with the figures of this moment."""
    findings = state.get(database, KEY, Findings) or Findings()
    running = is_running(config.station.data_dir)
    problems = findings.problems
    if not running:
        stopped = Problem(
            "stopped",
            say("Leafcast is not running, so nothing is recorded and advice is not renewed."),
            say("Restart the station, or run `leafcast run`."),
        )
        problems = [stopped, *problems]
    span = weather.record_span(database)
    return Health(
        time=int(now),
        running=running,
        last_record=span[1] if span else None,
        disk_free_mb=disk_free_mb(config.station),
        backlog=outbox.count(database),
        clock=findings.clock,
        broker="down" if config.mqtt and not running else findings.broker,
        models=findings.models,
        sensor_faults=findings.sensor_faults,
        problems=problems,
    )
