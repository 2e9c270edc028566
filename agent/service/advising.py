"""Turns forecasts into stored advice and alerts, and stands in for a forecast that could not be made."""

import logging
from collections.abc import Collection, Iterable

from agent.advice import alerts
from agent.advice.advice import Advice
from agent.config import Config
from agent.language.messages import Message, say
from agent.models.catalog import Catalog
from agent.publish import payloads
from agent.service.keeper import Keeper
from agent.store.advice import Published
from firmware_bridge.errors import InputError

log = logging.getLogger(__name__)


def _key(block: str, model: str) -> str:
    return f"alerts/{block}/{model}"


def issue(config: Config, keeper: Keeper, forecast: Iterable[Advice]) -> None:
    """What was said, the advice and its letters all go into the keeper's next commit."""
    station = config.station
    for advice in forecast:
        key = _key(advice.block, advice.model)
        memory = keeper.get(key, alerts.Memory)
        review = alerts.review(memory, advice, station)
        if review.memory != memory:
            keeper.put(key, review.memory)
        if review.alert_id:
            log.info("Alert: %s", advice.text("en"))
            keeper.post(payloads.alert(station, advice, review.alert_id))
        if review.advice_id:
            keeper.add_advice(Published(review.advice_id, advice, review.alert_id))
            keeper.post(payloads.advice(station, advice, review.advice_id))
        elif (shown := keeper.latest(advice.block, advice.model)) and _work(shown.advice) != _work(advice):
            keeper.add_advice(Published(shown.id, advice))  # no news, but the page waits to see its entry taken in


def _work(advice: Advice) -> tuple[str, bool]:
    return advice.fieldwork, advice.snoozed


def unknown(config: Config, keeper: Keeper, at: int, models: Collection[str], cause: str, why: Message) -> list[Advice]:
    """The advice of these models, in every block, when they cannot be run."""
    labels = {model: _version_and_basis(keeper, model) for model in models}
    return [
        Advice(
            time=at,
            block=block.id,
            model=model,
            version=labels[model][0],
            basis=labels[model][1],
            state="unknown",
            cause=cause,
            action=say("no advice, so judge by scouting: {why}", why=why),
            reasons=[why],
            fieldwork=(keeper.get(_key(block.id, model), alerts.Memory) or alerts.Memory()).fieldwork,
        )
        for block in config.blocks
        for model in dict.fromkeys(block.models)
        if model in models
    ]


def _version_and_basis(keeper: Keeper, model: str) -> tuple[str, str]:
    try:
        manifest = Catalog(keeper.database).bundle(model).manifest
    except (InputError, OSError):
        earlier = (each.advice for each in keeper.present() if each.advice.model == model)
        return next(((advice.version, advice.basis) for advice in earlier), ("none", "rule"))
    return manifest.version, manifest.basis
