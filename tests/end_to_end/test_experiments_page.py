"""The commands of docs/experiments.md run, from the first logged list to adopting a winner."""

import csv

from support.processes import ROOT
from support.scripts import list_shell_blocks, run_script


def test_the_page_finds_and_adopts_a_winner(store):
    run_script("".join(list_shell_blocks((ROOT / "docs/tutorial.md").read_text().split("## Serve")[0])), store)
    script = "".join(list_shell_blocks((ROOT / "docs/experiments.md").read_text()))
    with store.serve() as served:
        output = run_script(script.replace("http://127.0.0.1:8000", served.url), store)
    total = next(line for line in output.splitlines() if line.startswith("Total")).split()
    assert total[1:5] == ["1", "1", "1.0000", "1"] and float(total[5]) > 0
    assert "whyldr wins, with 300 users: whyldr gets " in output and "for-you adopted whyldr." in output
    with (store.home / "newsletter.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["variant"] for row in rows} == {"plain", "varied"}
    assert len({row["recommendation_id"] for row in rows}) == len({row["user"] for row in rows})
