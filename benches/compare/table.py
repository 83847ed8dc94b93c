"""Lays the systems' figures side by side, as Markdown tables."""

from collections.abc import Mapping

from compare.figures import Figure, is_met, number, ratios, wanted_ratios

Figures = Mapping[tuple[str, str], Figure]
Line = dict[str, str]

TEXT_COLUMNS = ("Work", "Unit", "Limit here", "Target", "Met")


def against_targets(ours: Figures, theirs: Figures) -> str:
    tables: dict[str, list[Line]] = {}
    for key, figure in {**theirs, **ours}.items():
        line = _comparison(figure, ours.get(key), theirs.get(key))
        met = is_met(figure, theirs.get(key)) if key in ours else None
        line |= {"Limit here": figure.limit, "Target": _target(figure)}
        line["Met"] = {True: "yes", False: "**no**", None: ""}[met]
        tables.setdefault(figure.table, []).append(line)
    # In the order measured.
    titles = dict.fromkeys(title for title, _ in [*ours, *theirs])
    return "\n\n".join(_table(title, tables[title]) for title in titles)


def against_defaults(ours: Figures, theirs: Figures) -> str:
    tables: dict[str, list[Line]] = {}
    for key, figure in theirs.items():
        tables.setdefault(figure.table, []).append(_comparison(figure, ours.get(key), figure))
    return "\n\n".join(
        _table(f"{title}, with Apache HDFS at its defaults", lines) for title, lines in tables.items()
    )


def _comparison(figure: Figure, ours: Figure | None, theirs: Figure | None) -> Line:
    found = ratios(ours, theirs) if ours else {}

    def both(field: str) -> list[str]:
        return [number(getattr(side, field)) if side else "" for side in (ours, theirs)]

    return {
        "Work": figure.work,
        "Unit": figure.unit,
        **dict(zip(("Staddle", "Apache"), both("value"), strict=True)),
        "Times": number(found.get("times")),
        "Server CPU, µs": " / ".join(filter(None, both("cpu_us"))),
        "Times less": number(found.get("cpu_times")),
        "p50, µs": " / ".join(filter(None, both("p50_us"))),
        "Times sooner": number(found.get("p50_times")) if figure.target.p50_times else "",
        "p99, µs": " / ".join(filter(None, both("p99_us"))),
        "Apache's JIT": f"{theirs.jit_share:.0%}" if theirs and theirs.jit_share is not None else "",
    }


def _target(figure: Figure) -> str:
    words = {"times": "{:g}x", "cpu_times": "1/{:g} CPU", "p50_times": "1/{:g} p50"}
    parts = [words[name].format(times) for name, times in wanted_ratios(figure.target).items()]
    bounds = (("≤", figure.target.at_most), ("≥", figure.target.at_least))
    return ", ".join(parts + [f"{sign} {number(bound)}" for sign, bound in bounds if bound is not None])


def _table(title: str, lines: list[Line]) -> str:
    columns = [column for column in lines[0] if any(line[column] for line in lines)]
    is_comparison = "Apache" in columns
    rows = [
        ["Result" if column == "Staddle" and not is_comparison else column for column in columns],
        ["---" if column in TEXT_COLUMNS else "--:" for column in columns],
        *([line[column] for column in columns] for line in lines),
    ]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)
