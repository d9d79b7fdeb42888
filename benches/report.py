#!/usr/bin/env python3
"""Turns the benchmarks' results into the table of docs/performance.md, and a chart. Needs matplotlib."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

Result = dict[str, Any]
# Other families come after these.
FAMILIES = ["roi", "nms", "pairs", "conv", "corr"]
TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 200]


def in_reading_order(result: Result) -> tuple[int, str]:
    name = result["workload"]
    family = name.split("-")[0]
    return [*FAMILIES, family].index(family), re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)


def ratio(result: Result) -> float:
    return result["peer_wall_us"] / result["wall_us"]


def shown(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 2 else 1 if ratio < 20 else 0}f}×"


def print_table(results: list[Result], pytorch: dict[str, Result], plain: dict[str, float], bare_us: float) -> None:
    print("| workload | peer | floor | device | wall | plain | from PyTorch |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for result in results:
        name = result["workload"]
        times = [result["peer_wall_us"], result["floor_us"] + bare_us, result["device_us"]]
        cells = [
            name,
            *(f"{time:,.0f}" for time in times),
            f"{result['wall_us']:,.0f} ({shown(ratio(result))})",
            f"{plain[name]:,.0f}",
            f"{pytorch[name]['wall_us']:,.0f} ({shown(ratio(pytorch[name]))})",
        ]
        print("|", " | ".join(cells), "|")


def draw_chart(results: list[Result], pytorch: dict[str, Result], path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "anyops", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 0.26 * len(results) + 0.7), layout="constrained")
    sides = {"from Rust": results, "from PyTorch": [pytorch[result["workload"]] for result in results]}
    for shift, (label, side) in zip((-0.21, 0.21), sides.items()):
        ratios = list(map(ratio, side))
        places = [row + shift for row in range(len(side))]
        bars = axes.barh(places, [ratio - 1 for ratio in ratios], height=0.42, left=1, label=label)
        axes.bar_label(bars, list(map(shown, ratios)), padding=3, fontsize=7)
    axes.set(xscale="log", xlim=(0.35, 250), ylim=(len(results) - 0.4, -0.6))
    axes.set_xlabel("The fastest CUDA peer's wall time over ours, on an H100")
    axes.set_xticks(TICKS, list(map(str, TICKS)))
    axes.set_yticks(range(len(results)), [f"{result['workload']} ({result['peer'].split()[0]})" for result in results])
    axes.axvline(1, color="black", linewidth=0.6)
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def read(path: Path) -> list[Result]:
    return [json.loads(line) for line in path.read_text().splitlines()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="from `race.py --results`")
    parser.add_argument("plain", type=Path, help="what `anyops replay --plain --json --repeat 20` printed")
    parser.add_argument("--pytorch", type=Path, default=Path("pytorch.jsonl"), help="from `from_pytorch.py --results`")
    parser.add_argument("--submission-us", type=float, required=True, help="a bare submit and wait")
    parser.add_argument("--chart", type=Path, default=Path("ratios.svg"))
    args = parser.parse_args()
    results = sorted(read(args.results), key=in_reading_order)
    pytorch = {result["workload"]: result for result in read(args.pytorch)}
    plain = {Path(line["file"]).stem: line["wall_us"] for line in read(args.plain)}
    print_table(results, pytorch, plain, args.submission_us)
    draw_chart(results, pytorch, args.chart)
