"""The resident recorder: one loop that owns the database and ties the other parts together."""

import logging
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Self

from agent.config import Config
from agent.intake.recorder import Record, Recorder
from agent.language.messages import Message, say
from agent.models.catalog import KEY_PREFIX, Catalog
from agent.publish.courier import Courier
from agent.service import advising, health, problems, systemd
from agent.service.clock import Clock
from agent.service.door import Door
from agent.service.events import Events
from agent.service.forecast_child import Answer
from agent.service.forecasts import Forecasts
from agent.service.health import Findings, Problem
from agent.service.instance import sole_instance
from agent.service.keeper import RETRY_S, Keeper
from agent.service.monitor import Monitor
from agent.service.rebuilds import RebuildNotice
from agent.service.sources import Sources
from agent.service.uplink import Uplink
from agent.store import backup, state
from agent.store.damage import is_damage
from agent.store.database import Database
from agent.store.recovery import open_recovered
from agent.updates.receiver import Receiver
from agent.weather.times import HOUR
from firmware_bridge.errors import InputError

LONGEST_WAIT_S = 60
CACHE_KIB = 200  # SQLite's default would grow to 2 MB over a season
REBUILD_GAP_S = 5  # damage that is back this soon is beyond the recorder, so it ends and is restarted

log = logging.getLogger(__name__)


class Service:
    """Enter it, then `run`, in one thread. `stop` may be called from any thread or a signal handler."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self._config = config
        self._clock = clock
        self._stopping = False
        self._findings = Findings()
        self._versions: dict[str, str] = {}
        self._failures: dict[str, str] = {}
        self._backup_trouble: str | None = None
        self._reopened = -math.inf
        self._started = time.time()
        self._watchdog = systemd.Watchdog()
        self._events = Events()
        self.wakeup_descriptor = self._events.descriptor
        self._newest: int | None = None  # the end of the newest record before this turn

    def __enter__(self) -> Self:
        config, clock, events = self._config, self._clock, self._events
        with ExitStack() as stack:
            stack.callback(events.close)
            stack.enter_context(sole_instance(config.station.data_dir))
            database = self._open()
            stack.callback(lambda: self._database.close())
            _check_models(config, database)
            record_s = config.station.record_seconds
            self._recorder = Recorder(database, config.sources, record_s, clock.wall(), clock.monotonic())
            cursors = [self._recorder.cursor(index) for index in range(len(config.sources))]
            self._sources = Sources(config, cursors, clock, events)
            self._courier = Courier(database)
            self._keeper = Keeper(config, database, self._recorder, self._courier)
            self._rebuild = RebuildNotice(config.station, self._keeper, clock.wall())
            self._versions = {each.advice.model: each.advice.version for each in self._keeper.present()}
            self._monitor = Monitor(config.station, self._keeper, clock.monotonic())
            self._forecasts = Forecasts(config, clock, events, self._answered, self._failed)
            self._uplink = Uplink(config, self._keeper, self._courier, events) if config.mqtt else None
            self._receiver = Receiver(
                config,
                subscribe=partial(events.call_soon, self._uplink.subscribe) if self._uplink else _ignore,
                unsubscribe=partial(events.call_soon, self._uplink.unsubscribe) if self._uplink else _ignore,
                changed=partial(events.call_soon, self._forecasts.request),
            )
            self.door = Door(config, clock, events, self._phone_said)
            stack.callback(self.door.close)
            events.answer_bell(config.station.data_dir, self._forecasts.request)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def stop(self) -> None:
        self._stopping = True
        self._events.wake()

    def run(self) -> None:
        self._sources.start()
        systemd.notify("READY=1")
        log.info("Station %s is running", self._config.station.id)
        try:
            while not self._stopping:
                try:
                    self._turn()
                    self._events.wait(self._idle_s(), *(self._uplink.sockets() if self._uplink else ([], [])))
                except sqlite3.DatabaseError as error:
                    if not (is_damage(error) and self._reopen()):
                        raise
        finally:
            self._sources.stop()
        self._finish()

    def _turn(self) -> None:
        wall = self._clock.wall()
        if self._uplink:
            self._uplink.listen(self._receiver, wall)
        self._record()
        self._review()
        troubled = self._keeper.trouble
        if records := self._keeper.commit():
            self._stored(records)
        if self._keeper.trouble != troubled:
            self._events.wake()  # to say so
        if self._forecasts.take_due():
            self._forecast()
        if self._uplink:
            self._uplink.speak(self._findings, wall)
        self._backup_trouble = backup.keep_up(self._database)
        self._receiver.tick()
        self.door.tick()
        if self._sources.stalled():
            raise RuntimeError("a source's thread is stuck")
        self._watchdog.feed()

    def _idle_s(self) -> float:
        monotonic = self._clock.monotonic()
        waits = [LONGEST_WAIT_S, self._watchdog.period_s, self._forecasts.due_in(), self.door.due_in()]
        if (record_s := self._recorder.due_in(self._clock.wall(), monotonic)) is None:
            self._sources.expect()
        else:
            waits.append(record_s)
        graces = (outage.since + problems.grace_s(self._config) for outage in self._sources.outages.values())
        waits += [end - monotonic for end in graces if end > monotonic]
        if self._keeper.trouble:
            waits.append(RETRY_S)
        if self._uplink:
            waits.append(self._uplink.due_in())
        return min(waits)

    def _record(self) -> None:
        self._newest = self._recorder.newest
        for arrival in self._sources.take():
            self._recorder.add(*arrival)
        self._recorder.tick(self._clock.wall(), self._clock.monotonic())

    def _stored(self, records: list[Record]) -> None:
        last = records[-1]
        late = self._clock.wall() - last.time > 2 * last.seconds + LONGEST_WAIT_S
        after_gap = self._newest is None or records[0].time - records[0].seconds - self._newest > HOUR
        self._forecasts.settle(begin=late or after_gap or len(records) > 2)
        if self._uplink:
            self._uplink.broadcast.saw(records)

    def _review(self) -> None:
        faults, before = self._recorder.faults(), self._findings
        self._findings = now = Findings(
            started=self._started,
            clock=self._recorder.clock.state,
            broker="none" if self._uplink is None else "connected" if self._uplink.connected else "down",
            models=dict(self._versions),
            sensor_faults={fault.field: fault.kind for fault in faults},
            problems=[*self._problems(), *problems.of_sensors(faults)],
        )
        self._monitor.review(now.problems, self._clock.wall(), self._clock.monotonic())
        if now != before:
            self._keeper.put(health.KEY, now)
        if (now.clock == "wrong") != (before.clock == "wrong"):
            self._forecasts.request()
        elif now.sensor_faults != before.sensor_faults:
            self._forecasts.settle(begin=True)

    def _problems(self) -> Iterator[Problem]:
        monotonic = self._clock.monotonic()
        yield from health.disk_problems(self._config.station, self._keeper.trouble)
        if self._backup_trouble and not self._keeper.trouble:
            yield problems.of_backup(self._backup_trouble)
        yield from self._rebuild.problems(self._clock.wall())
        if self._recorder.clock.state == "wrong":
            yield problems.WRONG_CLOCK
        yield from problems.of_sources(self._config, self._sources.outages, monotonic)
        yield from problems.of_models(self._failures)
        if self._uplink:
            yield from self._uplink.problems()
        if self.door.problem:
            yield self.door.problem

    def _forecast(self) -> None:
        if self._recorder.clock.state == "wrong":
            self._unknown(int(self._clock.wall()), self._config.models, "clock", problems.WRONG_CLOCK.message)
            self._events.wake()
        else:
            self._forecasts.run(self._config.models)

    def _answered(self, at: int, models: list[str], answer: Answer) -> None:
        if answer.database_error is None:
            self._failures = {model: reason for model, reason in self._failures.items() if model not in models}
            self._versions |= {advice.model: advice.version for advice in answer.advice}
            if self._recorder.clock.state != "wrong":
                advising.issue(self._config, self._keeper, answer.advice)
        elif not self._reopen():
            self._unknown(
                at, models, "database", say("The records cannot be read ({error}).", error=answer.database_error)
            )

    def _failed(self, at: int, model: str, reason: str) -> None:
        self._failures[model] = reason
        self._unknown(at, [model], "model-failed", problems.failed_model(model, reason))
        self._receiver.failed(model, reason)

    def _unknown(self, at: int, models: list[str], cause: str, why: Message) -> None:
        advising.issue(self._config, self._keeper, advising.unknown(self._config, self._keeper, at, models, cause, why))

    def _phone_said(self, their_time: float) -> None:
        self._recorder.clock.compare(their_time, self._clock.wall(), "phone")

    def _open(self) -> Database:
        self._database = open_recovered(self._config.station.data_dir)[0]
        self._database.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        return self._database

    def _reopen(self) -> bool:
        """Check the database, and rebuild it if it is damaged. False if that has only just been tried."""
        if time.monotonic() - self._reopened < REBUILD_GAP_S:
            return False
        self._database.close()
        self._recorder.database = self._keeper.database = self._open()
        self._rebuild = RebuildNotice(self._config.station, self._keeper, self._clock.wall())
        self._courier.start_over(self._database)
        self._forecasts.request()
        self._reopened = time.monotonic()
        self._events.wake()
        return True

    def _finish(self) -> None:
        systemd.notify("STOPPING=1")
        self._record()
        self._recorder.finish()
        self._keeper.commit(last=True)
        if self._uplink:
            self._uplink.stop(self._clock.wall())
            self._keeper.commit(last=True)
        log.info("Stopped")


def _check_models(config: Config, database: Database) -> None:
    """A mistake in the config stops the start. A bad update must not, so it is left for the forecast to report."""
    try:
        Catalog(database).check(config)
    except InputError:
        if not any((state.get(database, KEY_PREFIX + model, dict) or {}).get("active") for model in config.models):
            raise


def _ignore(_: str) -> None:
    """With no broker there is nothing to subscribe to."""
