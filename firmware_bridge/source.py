"""The settings of one `[[source]]`."""

from typing import Literal

from msgspec import Struct

Protocol = Literal["jsonl", "davis", "vaisala", "nmea", "sdi12", "modbus", "weewx"]


class Source(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    protocol: Protocol
    port: str = ""  # any pyserial URL
    rain_counter_mm: float | None = None  # where `rain_total` wraps to 0, if it does
