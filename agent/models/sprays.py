"""Which of a block's logged sprays count for a model."""

from collections.abc import Iterable

from agent.models.manifest import Model
from agent.store.entries import Entry
from agent.weather.times import DAY

WHOLE_SHARE = 0.9  # of the block; headlands and roads are not sprayed
ROUND_S = 3 * DAY  # a large block takes more than one morning


def whole_sprays(entries: Iterable[Entry], model: Model, at: int) -> tuple[list[Entry], float]:
    """The first entry of each round that covered the block, and the share done of a round still under way."""
    rounds: list[Entry] = []
    parts: list[Entry] = []
    for entry in entries:
        if model.spray and entry.kind == "spray" and model.name in entry.data.get("models", [model.name]):
            parts = [*(part for part in parts if entry.time - part.time <= ROUND_S), entry]
            if _share([entry]) >= WHOLE_SHARE:
                parts = [entry]
            if _share(parts) >= WHOLE_SHARE:
                rounds.append(parts[0])
                parts = []
    return rounds, _share(part for part in parts if at - part.time <= ROUND_S)


def _share(parts: Iterable[Entry]) -> float:
    return float(sum(part.data.get("share", 1) for part in parts))
