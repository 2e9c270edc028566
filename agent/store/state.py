"""Small named values that outlive a restart."""

from typing import TypeVar

import msgspec

from agent.store.database import Database

T = TypeVar("T")


def get(database: Database, key: str, kind: type[T]) -> T | None:
    row = database.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
    return msgspec.json.decode(row[0], type=kind) if row else None


def put(database: Database, key: str, value: object) -> None:
    """An unchanged value costs no write."""
    with database.write():
        database.execute(
            "INSERT INTO state VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value "
            "WHERE value != excluded.value",
            (key, msgspec.json.encode(value)),
        )
