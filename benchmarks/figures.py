"""A benchmark's figures: printed, and kept in results/."""

import json
import os
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
Columns = Mapping[str, Mapping[str, float]]


def report(name: str, method: Mapping[str, Any], columns: Columns) -> None:
    machine = f"{os.cpu_count()} cores of {processor()}, {platform.system()}, Python {platform.python_version()}"
    path = ROOT / "results" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"machine": machine, "method": method, "figures": columns}, indent=2, default=str))
    print(f"\n{markdown(columns)}\n\nSaved in {path}.")


def markdown(columns: Columns) -> str:
    lines = [f"| | {' | '.join(columns)} |", f"|---|{'---:|' * len(columns)}"]
    for row in dict.fromkeys(row for figures in columns.values() for row in figures):
        lines.append(f"| {row} | {' | '.join(cell(figures.get(row)) for figures in columns.values())} |")
    return "\n".join(lines)


def cell(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, "an unnamed processor")
