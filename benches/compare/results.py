"""The figures of a run, which are on disk as JSON, Markdown and SVG from the moment each is taken."""

import dataclasses
import json
from pathlib import Path

from compare import chart, table
from compare.figures import APACHE, APACHE_DEFAULTS, STADDLE, Figure, Target


class Results:
    def __init__(self, directory: Path, resume: bool) -> None:
        self.directory = directory
        self._figures: dict[str, dict[tuple[str, str], Figure]] = {
            STADDLE: {},
            APACHE: {},
            APACHE_DEFAULTS: {},
        }
        self.failures: dict[str, str] = {}
        self._commands: list[str] = []
        directory.mkdir(parents=True, exist_ok=True)
        if resume:
            self._load()

    def note_command(self, command: str) -> None:
        self._commands.append(command)

    def add(self, system: str, figure: Figure) -> None:
        self._figures[system][figure.table, figure.work] = figure
        self.save()

    def markdown(self) -> str:
        ours, theirs = self._figures[STADDLE], self._figures[APACHE]
        sections = [
            table.against_targets(ours, theirs),
            table.against_defaults(ours, self._figures[APACHE_DEFAULTS]),
        ]
        if self.failures:
            sections.append(
                "### Failed\n\n" + "\n".join(f"- {row}: {why}" for row, why in self.failures.items())
            )
        return "\n\n".join(filter(None, sections)) + "\n"

    def save(self) -> None:
        figures = {
            system: [dataclasses.asdict(figure) for figure in figures.values()]
            for system, figures in self._figures.items()
        }
        stored = {"version": 1, "commands": self._commands, "figures": figures, "failures": self.failures}
        self._write("results.json", json.dumps(stored, indent=1, ensure_ascii=False) + "\n")
        self._write("results.md", self.markdown())
        self._write("chart.svg", chart.render(self._figures[STADDLE], self._figures[APACHE]))

    def _write(self, name: str, text: str) -> None:
        partial = self.directory / f"{name}.tmp"
        partial.write_text(text, encoding="utf-8")
        partial.replace(self.directory / name)

    def _load(self) -> None:
        file = self.directory / "results.json"
        if not file.exists():
            raise SystemExit(f"--resume: there is no {file}")
        stored = json.loads(file.read_text(encoding="utf-8"))
        if stored.get("version") != 1:
            raise SystemExit(f"--resume: {file} has an unknown version")
        self._commands, self.failures = stored["commands"], stored["failures"]
        for system, figures in stored["figures"].items():
            for fields in figures:
                figure = Figure(**fields | {"target": Target(**fields["target"])})
                self._figures[system][figure.table, figure.work] = figure
