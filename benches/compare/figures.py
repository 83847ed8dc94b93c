"""What is measured, and what it should be."""

from dataclasses import dataclass

STADDLE, APACHE, APACHE_DEFAULTS = "staddle", "apache", "apache-defaults"


@dataclass(frozen=True)
class Target:
    """The first three say how many times better than Apache HDFS. The others bound Staddle's own value."""

    times: float | None = None
    cpu_times: float | None = None
    p50_times: float | None = None
    at_most: float | None = None
    at_least: float | None = None


@dataclass(frozen=True)
class Figure:
    """One system's result. Those of one table and work make a line."""

    table: str
    work: str
    unit: str
    value: float
    target: Target = Target()
    # What this machine would allow at best.
    limit: str = ""
    # For each operation, or for each MiB where the unit is MiB/s.
    cpu_us: float | None = None
    p50_us: float | None = None
    p99_us: float | None = None
    # What JIT compilers used beside `cpu_us`, as a share of it.
    jit_share: float | None = None


def ratios(ours: Figure, theirs: Figure | None) -> dict[str, float]:
    """How many times better ours is, under the names of a target's fields."""
    if theirs is None:
        return {}
    pairs = {
        "times": (ours.value, theirs.value) if ours.unit.endswith("/s") else (theirs.value, ours.value),
        "cpu_times": (theirs.cpu_us, ours.cpu_us),
        "p50_times": (theirs.p50_us, ours.p50_us),
    }
    return {name: above / below for name, (above, below) in pairs.items() if above and below}


def wanted_ratios(target: Target) -> dict[str, float]:
    wanted = {"times": target.times, "cpu_times": target.cpu_times, "p50_times": target.p50_times}
    return {name: times for name, times in wanted.items() if times is not None}


def is_met(ours: Figure, theirs: Figure | None) -> bool | None:
    """None without a target, or without the figure to judge it by."""
    target, found = ours.target, ratios(ours, theirs)
    wanted = wanted_ratios(target)
    verdicts = [found[name] >= times for name, times in wanted.items() if name in found]
    if target.at_most is not None:
        verdicts.append(ours.value <= target.at_most)
    if target.at_least is not None:
        verdicts.append(ours.value >= target.at_least)
    if not all(verdicts):
        return False
    return True if verdicts and wanted.keys() <= found.keys() else None


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"
