"""Small named values that outlive a restart."""

from typing import TypeVar

import msgspec

from agent.store.database import Database
from agent.store.disk import Damaged

T = TypeVar("T")


def get(database: Database, key: str, kind: type[T]) -> T | None:
    row = database.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
    try:
        return msgspec.json.decode(row[0], type=kind) if row else None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(f"the stored {key} is garbled: {error}") from None


def put(database: Database, key: str, value: object) -> None:
    """An unchanged value costs no write."""
    with database.write():
        database.execute(
            "INSERT INTO state VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value "
            "WHERE value != excluded.value",
            (key, msgspec.json.encode(value)),
        )
