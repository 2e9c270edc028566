"""The tables. Each entry of MIGRATIONS takes the database one format version up."""

from agent.weather.fields import DAILY_FIELDS, FIELDS

MIGRATIONS = [
    [
        # Raw values as scaled integers. `time` ends an interval of `seconds`; `flags` has a Flag for each field.
        # Intervals never overlap. `rain_seconds` is set where the rain gathered for longer, as over an outage.
        f"""CREATE TABLE weather (
            time INTEGER PRIMARY KEY, seconds INTEGER NOT NULL, flags INTEGER NOT NULL,
            {", ".join(f"{name} INTEGER" for name in FIELDS)}, rain_seconds INTEGER)""",
        # Rows of daily files, by local ISO date. They stand in where records are lacking.
        f"""CREATE TABLE days (
            date TEXT PRIMARY KEY, {", ".join(f"{name} REAL" for name in DAILY_FIELDS)}) WITHOUT ROWID""",
        # Field work. Rows are only ever added: a correction names the row that it replaces.
        """CREATE TABLE entries (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, block TEXT NOT NULL,
            time INTEGER NOT NULL, entered INTEGER NOT NULL, replaces TEXT, data TEXT NOT NULL)""",
        "CREATE INDEX entries_by_block ON entries (block, time)",
        "CREATE INDEX entries_replaced ON entries (replaces) WHERE replaces IS NOT NULL",
        """CREATE TABLE outbox (
            seq INTEGER PRIMARY KEY, priority INTEGER NOT NULL, topic TEXT NOT NULL,
            payload BLOB NOT NULL, retain INTEGER NOT NULL)""",
        "CREATE INDEX outbox_order ON outbox (priority, seq)",
        # Each change of advice, as compressed JSON.
        """CREATE TABLE advice (
            seq INTEGER PRIMARY KEY, block TEXT NOT NULL, model TEXT NOT NULL, time INTEGER NOT NULL,
            data BLOB NOT NULL)""",
        "CREATE INDEX advice_by_block ON advice (block, time)",
        "CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID",
    ],
]

FORMAT = len(MIGRATIONS)
