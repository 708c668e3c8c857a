"""The table of options in docs/reference.md. `python -m tests.option_table` writes it there."""

import re
from pathlib import Path

from hf_lengthreward.core.declarations import OneOf
from hf_lengthreward.core.options import OPTIONS, taken_by

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
HEADER = "| option | default | meaning | stored | not in |\n| --- | --- | --- | --- | --- |\n"
ENTRANCES = {"generate": "`generate()`", "tune": "`tune`", "flags": "commands"}


def option_table():
    rows = []
    for name, option in OPTIONS.items():
        taken = {entrance: name in taken_by(entrance) for entrance in ENTRANCES}
        taken["generate"] |= option.setting
        choices = (
            ": " + ", ".join(f"`{each}`" for each in option.kind.choices) if isinstance(option.kind, OneOf) else ""
        )
        cells = (
            f"`{name}`" + f" {option.metavar}" * bool(option.metavar),
            f"`{option.default}`" * bool(option.default),
            option.help + choices,
            "yes" * option.stored,
            ", ".join(shown for entrance, shown in ENTRANCES.items() if not taken[entrance]),
        )
        rows.append(f"| {' | '.join(cells)} |\n")
    return HEADER + "".join(rows)


if __name__ == "__main__":
    table = re.compile(re.escape(HEADER) + r"(\|.*\n)*")
    PAGE.write_text(table.sub(lambda _: option_table(), PAGE.read_text("utf-8")), "utf-8")
