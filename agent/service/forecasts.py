"""When models run, and how one that misbehaves is kept from spoiling the others.

All models share one child, which costs least. If it fails, each becomes a suspect and runs alone, beside that child
and not before it, until it succeeds. Only a failure alone counts against a model.
"""

import math
from collections.abc import Callable
from functools import partial

from agent.config import Config
from agent.models.capped import ChildFailed
from agent.service.clock import Clock
from agent.service.events import Events
from agent.service.forecast_child import Answer, Request, ask

EVERY_S = 3600
SETTLE_S = 1.0
LONGEST_SETTLE_S = 30


class Forecasts:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        events: Events,
        on_answer: Callable[[int, list[str], Answer], None],
        on_failure: Callable[[int, str, str], None],
    ) -> None:
        self._config = config
        self._clock = clock
        self._events = events
        self._on_answer = on_answer
        self._on_failure = on_failure
        self._due = clock.monotonic()
        self._settling_since: float | None = None
        self._wanted: list[str] = []
        self._suspects: set[str] = set()
        self._busy: set[bool] = set()  # False for the shared child, True for a suspect's

    def request(self) -> None:
        self._due = -math.inf

    def settle(self, begin: bool) -> None:
        """Records are pouring in: forecast once they pause. Without `begin`, only prolong such a wait."""
        now = self._clock.monotonic()
        if begin and self._settling_since is None:
            self._settling_since = now
        if self._settling_since is not None and self._due > -math.inf:
            self._due = min(now + SETTLE_S, self._settling_since + LONGEST_SETTLE_S)

    def due_in(self) -> float:
        return self._due - self._clock.monotonic()

    def take_due(self) -> bool:
        if self.due_in() > 0:
            return False
        self._due = self._clock.monotonic() + EVERY_S
        self._settling_since = None
        return True

    def run(self, models: list[str]) -> None:
        """Run these as soon as their child is free. One that is running now runs again, on newer data."""
        self._wanted += [model for model in models if model not in self._wanted]
        for alone in {False, True} - self._busy:
            group = [model for model in self._wanted if (model in self._suspects) == alone][: 1 if alone else None]
            if group:
                self._wanted = [model for model in self._wanted if model not in group]
                self._busy.add(alone)
                request = Request(self._config.station, self._config.blocks, group, int(self._clock.wall()))
                self._events.background(partial(ask, request), partial(self._finished, request, alone))

    def _finished(self, request: Request, alone: bool, result: Answer | ChildFailed) -> None:
        self._busy.remove(alone)
        again = []
        if isinstance(result, Answer):
            self._suspects -= set(request.models)
            self._on_answer(request.at, request.models, result)
        elif alone:
            self._on_failure(request.at, request.models[0], str(result))
        else:
            self._suspects |= set(request.models)
            again = request.models
        self.run(again)
