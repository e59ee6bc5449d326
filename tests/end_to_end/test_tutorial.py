"""The commands of the tutorial and the README run, and the tutorial's pages show what it says."""

import csv
import json
import re

from support.lists import list_ids
from support.processes import ROOT
from support.scripts import list_shell_blocks, run_script


def test_tutorial_builds_the_shop_pages(store):
    setup, serving = (
        "".join(list_shell_blocks(part)) for part in (ROOT / "docs/tutorial.md").read_text().split("## Serve")
    )
    assert "Because you bought" in run_script(setup, store)
    with store.serving() as served:
        output = run_script(serving.replace("http://127.0.0.1:8000", served.url), store)
    answers = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    for_you, repeats, trending, similar, complements, cheap_tea, visitor, customer = answers[:8]
    order, new_customer, feed, stock, in_stock = answers[8:]

    assert for_you["source"] == "personal" and trending["source"] == "trending"
    assert all(item["reason"]["text"] and item["properties"]["price"] for item in for_you["items"])
    assert repeats["items"] and not set(list_ids(repeats)) & set(list_ids(for_you))

    assert len(similar["items"]) == 4 and set(list_ids(complements)) == {"blue-teacup", "blue-caddy"}
    assert cheap_tea["items"] and all(item["properties"]["price"] < 20 for item in cheap_tea["items"])
    assert all(id.endswith(("teapot", "teacup", "caddy")) for id in list_ids(cheap_tea))

    assert "copper-filter" in list_ids(visitor) and "copper-grinder" not in list_ids(visitor) + list_ids(customer)
    assert order == feed == {"changed": True}
    assert new_customer["source"] == "personal" and "copper-filter" in list_ids(new_customer)
    assert stock["properties"]["out_of_stock"] and "copper-filter" not in list_ids(in_stock)

    with (store.home / "campaign.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 9 and all(row["name"] and row["reason"] and row["item"] != "copper-filter" for row in rows)


def test_readme_commands_run(store):
    block = next(block for block in list_shell_blocks((ROOT / "README.md").read_text()) if "whyldr load" in block)
    commands = [line for line in block.splitlines() if line.startswith("whyldr ") and "serve" not in line]
    table = "user,item,tag\nann,Dune,sci-fi\nbo,Dune,sci-fi\nbo,Hyperion,sci-fi\ncy,Emma,classic\n"
    (store.home / re.search(r"whyldr load (\S+)", block)[1]).write_text(table)
    assert "Hyperion" in run_script("\n".join(commands), store)
