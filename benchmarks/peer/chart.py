"""The comparison as a chart: Leafcast's share of each of WeeWX's figures."""

import matplotlib
from matplotlib.figure import Figure

from benchmarks.figures import times

BETTER, WORSE = "#2e7d4f", "#b5562b"


def draw(figures, path):
    compared = [figure for figure in reversed(figures) if figure.reference]
    chart = Figure(figsize=(8, 4.2), layout="constrained")
    axes = chart.subplots()
    for row, figure in enumerate(compared):
        axes.barh(row, figure.share - 1, left=1, height=0.6, color=BETTER if figure.share < 1 else WORSE)
        axes.annotate(times(figure.share), (max(figure.share, 1), row), (5, 0), textcoords="offset points", va="center")
    targets = [(figure.limit, row) for row, figure in enumerate(compared) if figure.limit]
    axes.scatter(*zip(*targets, strict=True), marker="|", s=300, color="black", zorder=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(1 / 1000, 4), xlabel="Leafcast as a share of WeeWX; further left is lighter")
    axes.set_xticks([1 / 1000, 1 / 100, 1 / 10, 1], ["1/1,000", "1/100", "1/10", "equal"])
    axes.set_yticks(range(len(compared)), [figure.name for figure in compared])
    axes.set_title("Simulated station, made-up weather. Black ticks are the targets.", fontsize=10, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        chart.savefig(path, metadata={"Date": None})
