"""A block's season, gathered for its plots. This is the one part of the page that needs numpy."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import numpy as np
from msgspec import Struct

from agent.advice.advice import URGENCY, VALID_S, State
from agent.advice.adviser import Adviser
from agent.config import Block
from agent.features.evaluate import Evaluator
from agent.features.formula import parse
from agent.features.weather import Place, load_weather
from agent.language.messages import Message, say
from agent.models.manifest import Manifest
from agent.models.season import season_of
from agent.models.settings import read_settings
from agent.page import plots, words
from agent.page.cards import Card
from agent.page.plots import Axis, Plot, Run
from agent.page.visit import Visit
from agent.store import advice, entries
from agent.store.entries import Entry
from agent.weather.times import DAY, day_start, local_date

LEAST_DAYS = 28  # a season that has just begun is shown with the weeks before it
MAX_INFLUENCES = 6


class Timeline(Struct, frozen=True):
    manifest: Manifest
    runs: list[Run]
    sprays: list[float]


class Season(Struct, frozen=True):
    axis: Axis
    start: date
    last: date
    timelines: list[Timeline]
    plots: list[Plot]
    entries: list[Entry]  # newest first


def read(visit: Visit, block: Block, last: date) -> Season:
    """The season that holds `last`, up to that day."""
    station, manifests = visit.station, visit.manifests(block)
    zone = station.zone
    starts = (
        season_of(each, read_settings(each, block.settings), station.latitude, last.toordinal()).start
        for each in manifests
    )
    start = date.fromordinal(min(starts, default=last.toordinal()))
    days = max((last - start).days + 1, LEAST_DAYS)
    axis = Axis(last - timedelta(days - 1), days)
    begin, end = day_start(axis.first, zone), min(day_start(last + timedelta(1), zone), visit.now)
    work = [(_day(visit, axis, each.time), each) for each in entries.standing(visit.database, block.id, begin, end)]
    states = _daily_states(visit, block, axis, begin, end)
    timelines = [
        Timeline(
            each,
            plots.runs(axis, states[each.name]),
            [axis.x(day + 0.5) for day, entry in work if each.name in entry.data.get("models", ())],
        )
        for each in manifests
    ]
    drawn = [*_scouting(manifests, axis, work), *_weather(visit, axis, end)]
    return Season(axis, start, last, timelines, drawn, [entry for _, entry in reversed(work)])


def influences(visit: Visit, card: Card) -> list[tuple[Message, float]]:
    """The inputs that moved a learned model's value most.

    Only a model that has just given advice under the recorder's caps is run here, where there are none.
    """
    if not card.live or card.live.value is None or not card.live.inputs:
        return []
    bundle = visit.catalog.bundle(card.model)
    if not bundle.manifest.stages:
        return []
    effects = Adviser(visit.config, visit.database, {card.model: bundle}).influence(card.block, card.model, visit.now)
    return [(name, effect) for name, effect in effects[:MAX_INFLUENCES] if abs(effect) >= 0.05]


def _day(visit: Visit, axis: Axis, time: int) -> int:
    return (local_date(time, visit.station.zone) - axis.first).days


def _daily_states(visit: Visit, block: Block, axis: Axis, begin: int, end: int) -> dict[str, list[State | None]]:
    """The most urgent advice given on each day, or else the last one before it. Only changes are stored."""
    states: dict[str, list[State | None]] = {model: [None] * axis.days for model in block.models}
    last: dict[str, tuple[int, State]] = {}

    def carry(model: str, until: int) -> None:
        if model in last:
            day, state = last[model]
            for between in range(max(day + 1, 0), until):
                states[model][between] = state

    for published in advice.history(visit.database, block.id, begin - LEAST_DAYS * DAY, end - 1):
        given = published.advice
        if given.model in states:
            day = _day(visit, axis, given.time)
            carry(given.model, day)
            last[given.model] = day, given.state
            if day >= 0:
                states[given.model][day] = max(states[given.model][day] or "ok", given.state, key=URGENCY.__getitem__)
    for published in advice.present(visit.database, [block]):
        given = published.advice
        if given.time < end:
            last.setdefault(given.model, (_day(visit, axis, given.time) - 1, given.state))
        carry(given.model, min(_day(visit, axis, given.time + VALID_S) + 1, axis.days))
    return states


def _scouting(manifests: Sequence[Manifest], axis: Axis, work: list[tuple[int, Entry]]) -> Iterator[Plot]:
    fields = {name: field for manifest in manifests for name, field in manifest.scouting.items()}
    for name, field in fields.items():
        values = {day: entry.data[name] for day, entry in work if entry.kind == "scouting" and name in entry.data}
        if values and not field.share_of and not any(isinstance(value, str) for value in values.values()):
            yield plots.points(words.name(name, fields), field.unit, axis, values)


def _weather(visit: Visit, axis: Axis, end: int) -> Iterator[Plot]:
    """The same daily values that the models read."""
    place = Place(visit.station.zone, visit.station.latitude, visit.station.longitude)
    evaluator = Evaluator(load_weather(visit.database, place, axis.first, end, ("temperature", "humidity", "rain")))
    with np.errstate(all="ignore"):
        lows, highs, humidity, rain = (
            evaluator.series(parse(name), {})[0, : axis.days].tolist()
            for name in ("tmin", "tmax", "daily_humidity", "daily_rain")
        )
    if any(map(math.isfinite, lows)):
        yield plots.band(say("daily low to high"), "°C", axis, lows, highs)
    if any(map(math.isfinite, humidity)):
        yield plots.line(say("mean humidity"), "%", axis, humidity)
    if any(map(math.isfinite, rain)):
        yield plots.bars(say("rain"), "mm", axis, rain)
