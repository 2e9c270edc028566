"""Unix time inside; the station's local time, with its offset, outside."""

from datetime import date, datetime, time, tzinfo

from firmware_bridge.errors import InputError

HOUR = 3600
DAY = 86400


def iso(moment: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(moment, zone).isoformat(timespec="seconds")


def local_date(moment: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(moment, zone).date()


def day_start(day: date, zone: tzinfo, hour: int = 0) -> int:
    return int(datetime.combine(day, time(hour), zone).timestamp())


def parse_time(text: str, zone: tzinfo) -> int:
    """An ISO 8601 time or date as a user types it. Without an offset it is the station's local time."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        moment = None
    if moment is None or not 1900 <= moment.year <= 2200:
        raise InputError(f"{text!r} is not a time; write it like 2027-03-04 or 2027-03-04T06:30+08:00")
    return int((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp())
