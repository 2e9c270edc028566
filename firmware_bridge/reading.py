"""What a station reports, in the project's units."""

from msgspec import Struct


class Reading(Struct, frozen=True):
    """Values by field name. `None` means "the station says no data"; absent means "not in this frame"."""

    values: dict[str, float | None]
    time: float | None = None  # Unix time, where the station stamps its own readings
    seconds: int | None = None  # set on a logger's finished record: the interval that ends at `time`
    cursor: str | None = None  # where a logger's catch-up resumes once this reading is stored
