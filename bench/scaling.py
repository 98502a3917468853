#!/usr/bin/env python3
"""Times panto alone on each interface, at the usual size and at ten times that."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from agents import Panto
from environment import Environment, RunError
from isolation import isolate
from mock_llm import MockLLM
from scaling_cases import CASES, Case
from scenarios import MB, MS, warm_up


def measure_case(case: Case, scale: int, runs: int, mock: MockLLM, directory: Path) -> str:
    environment = Environment(Panto(case.style), mock, directory, timeout=300)
    try:
        warm_up(environment)
        run_once = case.prepare(environment, scale)
        samples = [run_once() for _ in range(runs if scale == 1 else 1)]
        # Short runs are cheap to repeat, and noisy.
        while sum(sample.wall for sample in samples) < 1:
            samples.append(run_once())
    except RunError as failure:
        print(f"{case.name} x{scale}: {failure}", file=sys.stderr)
        return "failed | "
    finally:
        shutil.rmtree(directory)
    wall = statistics.median(sample.wall for sample in samples) * MS
    peak = statistics.median(sample.peak_rss for sample in samples) * MB
    return f"{wall:,.{1 if wall < 100 else 0}f} | {peak:,.0f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "filters", nargs="*", help="run only the rows whose names contain one of these"
    )
    parser.add_argument(
        "--runs", type=int, default=3, help="the minimum run count at the usual size"
    )
    parser.add_argument("--usual-only", action="store_true")
    args = parser.parse_args()
    if "PANTO_BIN" not in os.environ:
        parser.error("set PANTO_BIN, or run `make bench-wide`")
    isolate()
    failed = False
    print("| | ms | MB | 10x: ms | 10x: MB |\n|---|--:|--:|--:|--:|")
    with MockLLM() as mock, tempfile.TemporaryDirectory() as scratch:
        for case in CASES:
            if not args.filters or any(substring in case.name for substring in args.filters):
                scales = (1, 10) if case.scales and not args.usual_only else (1,)
                cells = [
                    measure_case(case, n, args.runs, mock, Path(scratch, "run")) for n in scales
                ]
                failed = failed or any(cell.startswith("failed") for cell in cells)
                print("|", " | ".join([case.name, *cells, " | "][:3]), "|", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
