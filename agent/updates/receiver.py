"""Takes updates from the broker. A thread exists only while there is one to work on."""

from collections.abc import Callable

from agent.config import Config


class Receiver:
    """Every method returns at once. The three callables may be called from any thread.

    `subscribe` and `unsubscribe` take a full topic filter, at QoS 0, and do nothing while offline.
    `changed` says that a model was switched or that a report is in the outbox.
    """

    def __init__(
        self,
        config: Config,
        *,
        subscribe: Callable[[str], object],
        unsubscribe: Callable[[str], object],
        changed: Callable[[], object],
    ) -> None:
        self._config = config

    def connected(self) -> None:
        """Call on every connection to the broker."""

    def message(self, topic: str, payload: bytes) -> bool:
        """Offer any message, retained or not, by its full topic. False if it is no update."""
        return False

    def tick(self) -> None:
        """Call about once a minute, or oftener. It touches no file unless something is due."""

    def failed(self, model: str, reason: str) -> None:
        """The model's bundle did not load or run: go back to the one before it, if there is one."""
