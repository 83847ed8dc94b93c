"""Lays two systems' figures side by side, as a Markdown table."""

from collections.abc import Sequence

from compare.measure import Figure

# A row of Staddle's with this ending is compared with Apache's plain row: Apache always elects on ZooKeeper.
ON_ZOOKEEPER = ", on ZooKeeper"


def render(staddle: Sequence[Figure], apache: Sequence[Figure]) -> str:
    theirs_by_name = {figure.name: figure for figure in apache}
    rows = [("Work", "Unit", "Staddle", "Apache HDFS", "Times better")]
    for ours in staddle:
        theirs = theirs_by_name.get(ours.name.removesuffix(ON_ZOOKEEPER))
        comparison = (_number(theirs.value), _ratio(ours, theirs)) if theirs else ("", "")
        rows.append((ours.name, ours.unit, _number(ours.value), *comparison))

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [[f"{cell:{'<<>>>'[i]}{widths[i]}}" for i, cell in enumerate(row)] for row in rows]
    lines.insert(1, ["-" * (width - 1) + "--:::"[i] for i, width in enumerate(widths)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _ratio(ours: Figure, theirs: Figure) -> str:
    """Empty when a figure is below what the kernel's CPU ticks can show."""
    if not (ours.value and theirs.value):
        return ""
    return f"{ours.value / theirs.value if ours.more_is_better else theirs.value / ours.value:.2f}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
