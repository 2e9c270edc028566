"""A measured figure beside its target, and tables of them."""

from typing import NamedTuple


class Figure(NamedTuple):
    """The target is `value <= limit * reference`, or with no reference `value <= limit`."""

    name: str
    unit: str
    value: float
    limit: float | None = None
    reference: float | None = None

    @property
    def share(self):
        return self.value / (self.reference or 1)

    @property
    def missed(self):
        return self.limit is not None and self.share > self.limit

    def cells(self):
        write = times if self.reference else self._amount
        target = "" if self.limit is None else write(self.limit)
        compared = [self._amount(self.reference), times(self.share)] if self.reference else ["", ""]
        return [self.name, self._amount(self.value), *compared, target, target and ("MISSED" if self.missed else "met")]

    def _amount(self, value):
        return f"{rounded(value)} {self.unit}".strip()


def rounded(value):
    return f"{float(f'{value:.3g}'):,g}"


def times(share):
    return f"1/{rounded(1 / share)}" if share <= 0.5 else f"{rounded(share)}×"


def print_table(figures, ours, theirs):
    print(f"\n| Figure | {ours} | {theirs} | Ratio | Target, at most | |\n|---|---|---|---|---|---|")
    for figure in figures:
        print(f"| {' | '.join(figure.cells())} |", flush=True)
