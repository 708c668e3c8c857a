import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "optbeam.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), ids=["builder", "knapsack"])
def test_the_examples_print_what_their_last_line_says(example, capsys):
    exec(example, {})
    assert "# " + capsys.readouterr().out.strip() == example.splitlines()[-1]
