"""Whether to believe a station's stamps."""

from collections import deque

from agent.intake.limits import FUTURE_S
from agent.weather.times import DAY
from firmware_bridge.reading import Reading

RESET_TIMES = (0, 946_684_800)  # a clock chip that has lost its battery starts again in 1970 or 2000
AHEAD_FOR_S = 10
BEHIND_S = 1800
BEHIND_FOR_S = 300
MAX_WAITING = 3000  # a Davis logger holds 2,560 records


class StationClock:
    """Tells a wrong clock from history: wrong stamps keep pace with real time, and played ones run ahead of it."""

    def __init__(self) -> None:
        self.wrong_since: int | None = None
        self.waiting: deque[Reading] = deque(maxlen=MAX_WAITING)  # stamped in the future, by our clock
        self._steady_from = (float("nan"), 0.0)  # the stamp and the monotonic time since which they have kept pace
        self._steady_waiting = 0
        self._last = float("nan")

    def judge(self, reading: Reading, stamp: float, wall: float, monotonic: float) -> list[Reading] | None:
        """None if the stamp holds. Otherwise the readings to be dated by their arrival, which may be none yet."""
        follows_history = 0 < stamp - self._last <= DAY and self.wrong_since is None
        steady_s = self._steady_s(stamp, monotonic)
        just_reset = stamp < 0 or any(0 <= stamp - reset < 30 * DAY for reset in RESET_TIMES)
        if stamp <= wall + FUTURE_S:
            lagging = stamp < wall - BEHIND_S and steady_s >= BEHIND_FOR_S
            if not lagging and (follows_history or not just_reset):
                self.wrong_since, self._last = None, stamp
                return None
        elif steady_s < AHEAD_FOR_S:
            self.waiting.append(reading)
            self._steady_waiting += 1
            return []
        self.wrong_since = self.wrong_since or int(wall)
        steady = [self.waiting.pop() for _ in range(min(self._steady_waiting, len(self.waiting)))]
        self._steady_waiting = 0
        return [*reversed(steady), reading]

    def _steady_s(self, stamp: float, monotonic: float) -> float:
        first_stamp, first_heard = self._steady_from
        elapsed_s = monotonic - first_heard
        if abs(stamp - first_stamp - elapsed_s) <= 2 + min(elapsed_s / 10, FUTURE_S) + elapsed_s / 1000:
            return elapsed_s
        self._steady_from, self._steady_waiting = (stamp, monotonic), 0
        return 0

    def retry(self) -> list[Reading]:
        """The waiting readings, once our own clock has moved."""
        waiting = list(self.waiting)
        self.waiting.clear()
        self._steady_from = (float("nan"), 0.0)
        return waiting
