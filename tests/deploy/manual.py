"""The commands in the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def commands(page, heading):
    """The first block of shell commands under a heading."""
    text = (ROOT / page).read_text()
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#+ |\Z)", text, re.MULTILINE | re.DOTALL)
    assert section, f"{page} has no heading {heading!r}"
    block = re.search(r"^```sh\n(.*?)^```", section[1], re.MULTILINE | re.DOTALL)
    assert block, f"{page} has no commands under {heading!r}"
    return block[1]
