"""The rows that each stage is fitted to, with what had to be left out reported."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import compress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from agent.features.formula import Formula
from agent.models.formulas import Formulas
from agent.models.manifest import Input
from agent.weather.times import next_day
from firmware_bridge.errors import InputError
from training.data import checks
from training.data.observations import Observation
from training.data.sheets import Note, Sheets
from training.data.sites import Sites, site_codes
from training.data.situations import situations
from training.data.targets import later_target
from training.recipes.recipe import Recipe, Training
from training.rows import SITE, Array, Rows

MOST_BLANK = 0.2  # an optional input that is missing in more of the rows is dropped; else those rows are
MOST_BLANK_USUAL = 0.5
MAX_VALUES = 20_000_000  # rows times inputs times stages


class StageRows(Struct, frozen=True):
    issued: str | None
    rows: Rows  # `records` are positions among the observations
    lead_days: Array  # from the time of issue to what is forecast; NaN if that has no date


class Dataset(Struct, frozen=True):
    observations: list[Observation]
    upper_targets: Array
    stages: list[StageRows]
    usual: dict[str, float]
    is_table: bool  # of rules, with no seasons to leave out


def _period_ends(formula: Formula) -> Iterator[str]:
    if "start" in formula.literals:
        yield formula.literals.get("end", formula.literals["start"])
    for argument in formula.arguments.values():
        yield from _period_ends(argument)


def _known_by(formulas: Formulas, names: Iterable[str], issued: str | None, season_start: int) -> list[str]:
    """A forecast issued in March cannot see May: a period counts once it has ended."""
    return [
        name
        for name in names
        if not issued
        or all(next_day(end, season_start) < next_day(issued, season_start) for end in _period_ends(formulas[name]))
    ]


def _usable(rows: Rows, formulas: Formulas, inputs: Mapping[str, Input]) -> tuple[Rows, list[str]]:
    """Without the optional inputs that are mostly missing, and then without the rows that still lack one."""
    blank = np.isnan(rows.x)
    for name, missing in zip(rows.names, blank.all(axis=0), strict=True):
        if missing and not inputs[name].optional:
            raise InputError(
                f"the input {name} cannot be worked out for any row; it needs {checks.sources(formulas, name)}, "
                "for the seasons of the observations"
            )
    whole = ~blank[:, [not inputs[name].optional for name in rows.names]].any(axis=1)
    sparse = blank[whole].sum(axis=0) > MOST_BLANK * whole.sum()
    kept = rows.only(list(compress(rows.names, ~sparse)))
    return kept.take(~np.isnan(kept.x).any(axis=1)), list(compress(rows.names, sparse))


class _Builder:
    def __init__(self, sheets: Sheets, recipe: Recipe, training: Training, note: Note) -> None:
        self.formulas, self.inputs, self.training, self.note = Formulas(recipe), recipe.offered, training, note
        self.observations, self.targets = sheets.observations, sheets.targets
        self.season = self.observations[0].season(recipe)
        self.issues: list[str | None] = [*sorted(set(training.issued), key=self._day)] or [None]
        self.lead_days = np.full(len(self.observations), np.nan)
        self.seasons = np.array([each.year or 0 for each in self.observations])
        self.is_table = training.rule_table and len(set(self.seasons)) < checks.LEAST_SEASONS
        self.usual: dict[str, float] = {}
        self.dropped: dict[str, None] = {}
        self.constant: dict[str, None] = {}
        self.lacking: dict[int, str] = {}

    def _day(self, issued: str) -> int:
        return next_day(issued, self.season.start)

    def measure(self, sites: Sites) -> dict[str | None, Rows]:
        count = len(self.observations)
        if count * len(self.inputs) * len(self.issues) > MAX_VALUES:
            raise InputError(f"rows times inputs times issue days is over the limit of {MAX_VALUES:,}; use fewer")
        names = {issued: _known_by(self.formulas, self.inputs, issued, self.season.start) for issued in self.issues}
        x = {issued: np.empty((count, len(names[issued]))) for issued in self.issues}
        for position, issued, situation in situations(self.formulas, self.observations, sites, self.issues):
            x[issued][position] = [situation.value(name)[0] for name in names[issued]]
            if self.training.ahead_days and situation.entries[-1].data.keys() >= self._counted:
                self.targets[position] = situation.value(self.training.target)[0]
        if self.training.ahead_days:
            self.targets, self.lead_days = later_target(self.observations, self.targets, self.training.ahead_days)
        known = ~np.isnan(self.targets)
        if not known.any():
            cause = "was measured again within ahead_days" if self.training.ahead_days else "is filled in"
            raise InputError(f"there is no row whose {self.training.target} {cause}; there is nothing to learn from")
        if not self.training.ahead_days and not known.all():
            places = checks.listed(each.where for each in compress(self.observations, ~known))
            self.note(f"Rows with a blank {self.training.target} are left out: {places}.")
        return {
            issued: Rows(names[issued], x[issued], self.targets, self.seasons, np.arange(count)).take(known)
            for issued in self.issues
        }

    @property
    def _counted(self) -> set[str]:
        """What a visit must hold itself to be a target; an earlier visit's count still stands in as an input."""
        return self.formulas[self.training.target].needs & self.formulas.model.scouting.keys()

    def stage(self, issued: str | None, measured: Rows) -> StageRows:
        for name in (name for name in self.training.usual if name in measured.names):
            values = measured.column(name)
            if np.isnan(values).mean() <= MOST_BLANK_USUAL:
                values[np.isnan(values)] = self.usual.setdefault(name, round(float(np.nanmedian(values)), 6))
        rows, dropped = _usable(measured, self.formulas, self.inputs)
        self.dropped |= dict.fromkeys(dropped)
        gaps = measured.only(rows.names).take(~np.isin(measured.records, rows.records))
        for record, values in zip(gaps.records, gaps.x, strict=True):
            self.lacking.setdefault(record, rows.names[np.isnan(values).argmax()])
        if not self.is_table and (problem := checks.too_little(rows)):
            raise InputError(f"{problem}. {self._gaps()}".strip(". "))
        if not np.ptp(rows.y):
            raise InputError(
                f"the target {self.training.target} is {rows.y[0]:g} in every row; there is nothing to learn"
            )
        constant = [name for name in rows.names if not np.ptp(rows.column(name))]
        if constant and constant == rows.names:
            raise InputError(
                f"every input is constant, the same in each row: {checks.listed(constant)}; check the files"
            )
        self.constant |= dict.fromkeys(constant)
        rows = rows.only([name for name in rows.names if name not in constant])
        if self.is_table:
            checks.refuse_conflicts(rows, [each.where for each in self.observations])
            return StageRows(issued, rows, self.lead_days[rows.records])
        checks.refuse_leak(rows, self.formulas, self.training.target)
        dated = issued and self.formulas.model.output.kind == "date"
        leads = (
            rows.y - (self._day(issued) - self.season.new_year + 1)
            if issued and dated
            else self.lead_days[rows.records]
        )
        return StageRows(issued, self._with_sites(rows), leads)

    def _with_sites(self, rows: Rows) -> Rows:
        codes = site_codes(self.observations)
        column = np.array([codes[self.observations[record].site] for record in rows.records])
        return replace(rows, names=[*rows.names, SITE], x=np.column_stack([rows.x, column])) if np.ptp(column) else rows

    def _gaps(self) -> str:
        places = checks.listed(f"{self.observations[record].where} ({name})" for record, name in self.lacking.items())
        return places and f"Rows that lack an input are left out where it is needed: {places}."

    def report(self) -> None:
        causes: dict[str, list[str]] = {}
        for name in self.dropped:
            causes.setdefault(checks.sources(self.formulas, name), []).append(name)
        for cause, names in causes.items():
            self.note(f"Optional inputs that need {cause} are dropped: {checks.listed(names)}.")
        if self.constant:
            self.note(f"Constant inputs, the same in every row, are dropped: {checks.listed(self.constant)}.")
        if self.lacking:
            self.note(self._gaps())


def build_dataset(sheets: Sheets, sites: Sites, recipe: Recipe, training: Training, note: Note) -> Dataset:
    builder = _Builder(sheets, recipe, training, note)
    stages: list[StageRows] = []
    for issued, measured in builder.measure(sites).items():
        try:
            stages.append(builder.stage(issued, measured))
        except InputError as error:
            if not stages:
                raise
            note(f"There is no stage issued on {issued}: {error}.")  # the weather ends before then, say
    builder.report()
    return Dataset(sheets.observations, sheets.upper_targets, stages, builder.usual, builder.is_table)
