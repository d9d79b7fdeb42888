#!/usr/bin/env python3
"""Turns the results of `race.py --results` into the table of docs/performance.md, and a chart. Needs matplotlib."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

Result = dict[str, Any]
FAMILIES = ["roi", "nms", "pairs", "conv", "corr"]


def in_reading_order(result: Result) -> tuple[int, str]:
    name = result["workload"]
    return FAMILIES.index(name.split("-")[0]), re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)


def ratio(result: Result) -> float:
    return result["peer_wall_us"] / result["wall_us"]


def print_table(results: list[Result], plain: dict[str, float], submission_us: float) -> None:
    print("| workload | device | wall | fastest peer | its wall | ratio | floor | share | plain wall |")
    print("|---|---:|---:|---|---:|---:|---:|---:|---:|")
    for result in results:
        floor = result["floor_us"] + submission_us
        cells = [
            result["workload"],
            f"{result['device_us']:,.0f}",
            f"{result['wall_us']:,.0f}",
            result["peer"],
            f"{result['peer_wall_us']:,.0f}",
            f"{ratio(result):.2f}×",
            f"{floor:,.0f}",
            f"{floor / result['wall_us']:.0%}",
            f"{plain[result['workload']]:,.0f}",
        ]
        print("|", " | ".join(cells), "|")


def draw_chart(results: list[Result], path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "anyops", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 0.2 * len(results) + 0.7), layout="constrained")
    names = [f"{result['workload']} ({result['peer'].split()[0]})" for result in results]
    colours = [f"C{in_reading_order(result)[0]}" for result in results]
    bars = axes.barh(names, [ratio(result) - 1 for result in results], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio(result):.1f}×" for result in results], padding=3)
    axes.set(
        xscale="log", ylim=(len(results) - 0.4, -0.6), xlabel="The fastest CUDA peer's wall time over ours, on an H100"
    )
    axes.set_xticks([1, 2, 5, 10, 20, 50, 100, 200], ["1", "2", "5", "10", "20", "50", "100", "200"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def read(path: Path) -> list[Result]:
    return [json.loads(line) for line in path.read_text().splitlines()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("plain", type=Path, help="what `anyops replay --plain --json --repeat 20` printed")
    parser.add_argument("--submission-us", type=float, required=True, help="a bare submit and wait")
    parser.add_argument("--chart", type=Path, default=Path("ratios.svg"))
    args = parser.parse_args()
    results = sorted(read(args.results), key=in_reading_order)
    print_table(results, {Path(line["file"]).stem: line["wall_us"] for line in read(args.plain)}, args.submission_us)
    draw_chart(results, args.chart)
