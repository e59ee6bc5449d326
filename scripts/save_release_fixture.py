"""`python scripts/save_release_fixture.py RELEASE COMMAND` writes tests/fixtures/release-RELEASE from synthetic data.

COMMAND is the `whyldr` executable of that release. The fixture is its home, its backup, and the lists that it gave.
Never replace a fixture: it stands for what users have stored.
"""

import json
import lzma
import os
import random
import socket
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

USER_COUNT, ITEM_COUNT, CLUSTER_COUNT = 60, 80, 4
START_TIME, SECONDS_PER_YEAR = 1_700_000_000, 365 * 86_400
SECRET = "synthetic-fixture"
ERASED_USER = "u7"
USERS = [*(f"u{user}" for user in range(10)), "late", "unknown"]
VISITS = [["i1"], ["i2", "i6"], ["i3", "i7", "i11"], ["i8", "i13"]]
SIMILAR_ITEMS = ["i0", "i1", "i10", "i35"]
DATASET = """
types = { User = "U", Item = "R", Tag = "T" }
recommend = { target = ["User-[BOUGHT]-Item"] }
nodes = [{ file = "items.csv", id = "Item:item", name = "title", properties = { sold_out = "boolean" } }]
annotations = [{ file = "tags.csv", user = "User:user", resource = "Item:item", tag = "Tag:tag", time = "time" }]
[[edges]]
file = "orders.csv"
relation = "BOUGHT"
from = "User:user"
to = "Item:item"
weight = "quantity"
time = "time"
"""


def write_dataset(directory: Path, has_baskets: bool) -> None:
    """Users and items with the same index modulo CLUSTER_COUNT form a cluster. Each user has four orders."""
    generator = random.Random(0)
    orders, tags = ["user,item,quantity,time,order"], ["user,item,tag,time"]
    for user in range(USER_COUNT):
        cluster_items = range(user % CLUSTER_COUNT, ITEM_COUNT, CLUSTER_COUNT)
        for order in range(4):
            timestamp = START_TIME + generator.randrange(SECONDS_PER_YEAR)
            items = [*generator.sample(cluster_items, 2), *[generator.randrange(ITEM_COUNT)] * (order == 0)]
            orders += [f"u{user},i{item},{generator.randint(1, 4)},{timestamp},o{user}-{order}" for item in items]
            if order < 2:
                tags += [f"u{user},i{items[0]},{tag},{timestamp}" for tag in (f"t{items[0] % 4}", f"m{items[0] % 5}")]
    items_table = ["item,title,sold_out", *(f"i{item},Item {item},{item % 7 == 0}" for item in range(ITEM_COUNT))]
    dataset = [DATASET, 'basket_id = "order"' * has_baskets]
    files = {"orders.csv": orders, "tags.csv": tags, "items.csv": items_table, "dataset.toml": dataset}
    for name, lines in files.items():
        (directory / name).write_text("\n".join(lines) + "\n")


@contextmanager
def start_service(command: str) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {"headers": {"Authorization": f"Bearer {SECRET}"}, "timeout": 60, "trust_env": False}
    with (
        subprocess.Popen([command, "serve", "--port", str(port)]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/readyz").is_success:
                        break
                time.sleep(0.2)
            yield client
        finally:
            process.terminate()


def record_lists(client: httpx.Client, has_baskets: bool) -> dict[str, Any]:
    """Sets manual α and leaves writes in the log. Each list is keyed by the arguments of the equivalent command."""

    def send_request(method: str, path: str, body: Any = None) -> Any:
        while (response := client.request(method, path, json=body)).status_code == 503:  # a busy machine
            time.sleep(1)
        return response.raise_for_status().json()

    names = send_request("GET", "/admin/weights")["weights"]
    weights = {name: (1 + index % 4) / 20 for index, name in enumerate(names)}
    send_request("PUT", "/admin/weights", {"weights": weights})
    event = {"relation": "BOUGHT", "weight": 1, "time": START_TIME + SECONDS_PER_YEAR}
    basket = {"basket_id": "o-late"} if has_baskets else {}
    send_request("POST", "/edges", [event | basket | {"from": "late", "to": item} for item in ("i1", "i5", "i9")])
    send_request("POST", "/edges", [event | {"from": "u0", "to": "i2"}])
    send_request("POST", "/annotations", [{"user": "u2", "resource": "i3", "tags": ["t3", "new"], "time": START_TIME}])
    send_request("PUT", "/nodes/Item/i4", {"properties": {"hidden": True}})
    send_request("DELETE", f"/nodes/User/{ERASED_USER}")
    lists = {f"recommend {user}": send_request("GET", f"/recommend/{user}") for user in USERS}
    for items in VISITS:
        lists[" --item ".join(["recommend", *items])] = send_request("POST", "/recommend", {"items": items})
    lists |= {f"similar {item}": send_request("GET", f"/similar/Item/{item}") for item in SIMILAR_ITEMS}
    return {"weights": weights, "erased_user": ERASED_USER, "lists": lists}


def select_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Leaves out what names this machine: logs, locks, configuration and owners."""
    if member.name.startswith(("./run", "./neo4j/logs", "./neo4j/conf", "./neo4j/web")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(release: str, command: str) -> None:
    output_directory = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / f"release-{release}"
    has_baskets = release != "0.1"
    with TemporaryDirectory() as scratch_directory:
        home, backup_path = Path(scratch_directory, "home"), Path(scratch_directory, "backup.tar")
        (home / "neo4j").mkdir(parents=True)
        (home / "neo4j" / "password").write_text(SECRET)
        os.environ.update(WHYLDR_HOME=str(home), WHYLDR_ADMIN_KEY=SECRET, WHYLDR_API_KEY=SECRET, NEO4J_URI="")
        os.environ.update(WHYLDR_IDLE_SECONDS="0", WHYLDR_RETRAIN_AFTER="0")
        write_dataset(Path(scratch_directory), has_baskets)
        for arguments in (["load", "dataset.toml"], ["train"]):
            subprocess.run([command, *arguments], cwd=scratch_directory, check=True)
        with start_service(command) as client:
            expected = record_lists(client, has_baskets)
        subprocess.run([command, "db", "backup", backup_path], check=True)
        while subprocess.run(["flock", "--nonblock", home / "run" / "jvm.lock", "true"]).returncode:
            time.sleep(0.2)  # Neo4j is stopping
        output_directory.mkdir()
        (output_directory / "expected.json").write_text(json.dumps(expected, separators=(",", ":")))
        (output_directory / "backup.tar.xz").write_bytes(lzma.compress(backup_path.read_bytes()))
        with tarfile.open(output_directory / "home.tar.xz", "w:xz") as archive:
            archive.add(home, ".", filter=select_member)


if __name__ == "__main__":
    main(*sys.argv[1:])
