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
    with store.serve() as served:
        output = run_script(serving.replace("http://127.0.0.1:8000", served.url), store)
    answers = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    lists = [answer for answer in answers if "items" in answer]
    for_you, repeats, similar, complements, unknown, visitor, cart, customer, in_stock, promoted = lists
    assert [answer for answer in answers if "changed" in answer] == [{"changed": True}] * 6

    assert for_you["source"] == "personal" and all(item["reason"]["text"] for item in for_you["items"])
    assert repeats["items"] and not set(list_ids(repeats)) & set(list_ids(for_you))
    assert len(similar["items"]) == 4 and all(item["properties"]["price"] for item in similar["items"])
    assert set(list_ids(complements)) == {"blue-teacup", "blue-caddy"}

    assert (unknown["source"], visitor["source"], customer["source"]) == ("trending", "personal", "personal")
    assert {"copper-filter", "copper-mug"} <= set(list_ids(visitor)) & set(list_ids(cart))
    assert visitor["items"][0]["reason"]["text"].endswith("Copper Grinder")
    assert not {"copper-grinder", "copper-filter"} & set(list_ids(customer))
    assert "copper-mug" in list_ids(customer) and "copper-mug" not in list_ids(in_stock)

    with (store.home / "products.csv").open(newline="") as file:
        price = next(float(row["price"]) for row in csv.DictReader(file) if row["product"] == "copper-filter")
    (metrics,) = (answer for answer in answers if "list_count" in answer)
    assert [metrics[name] for name in ("list_count", "click_count", "conversion_count", "value")] == [1, 1, 1, price]

    assert promoted["items"][0] | {"id": "striped-basket", "placement": "pinned"} == promoted["items"][0]
    with (store.home / "campaign.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 9 and all(row["name"] and row["reason"] and row["item"] != "copper-mug" for row in rows)
    assert len({row["recommendation_id"] for row in rows}) == 3


def test_readme_commands_run(store):
    block = next(block for block in list_shell_blocks((ROOT / "README.md").read_text()) if "whyldr load" in block)
    commands = [line for line in block.splitlines() if line.startswith("whyldr ") and "serve" not in line]
    table = "user,item,tag\nann,Dune,sci-fi\nbo,Dune,sci-fi\nbo,Hyperion,sci-fi\ncy,Emma,classic\n"
    (store.home / re.search(r"whyldr load (\S+)", block)[1]).write_text(table)
    assert "Hyperion" in run_script("\n".join(commands), store)
