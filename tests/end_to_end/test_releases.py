"""A home and a backup that an earlier release made open with the lists that it gave."""

import json
import lzma
import tarfile

import pytest
from support.formats import FIXTURES, check_lists
from support.processes import Store, approximate_scores
from whyldr.errors import NotFoundError
from whyldr.service.backups.restore import restore_backup
from whyldr.settings import Settings
from whyldr.store.connection.database import connect_database

PENDING_PURCHASES = {"i1", "i2", "i5", "i9"}
pytestmark = pytest.mark.usefixtures("own_server")


def list_unbought_ids(answer):
    return [item["id"] for item in answer["items"] if item["id"] not in PENDING_PURCHASES]


def check_release(store, release):
    expected = json.loads((FIXTURES / f"release-{release}" / "expected.json").read_text())
    lists = {arguments: store.run_json(*arguments.split()) for arguments in expected["lists"]}
    if release == "0.1":  # its components are fitted again, and it had no blend for similar items
        check_lists(lists, {key: answer for key, answer in expected["lists"].items() if "similar" not in key})
    else:
        for arguments, answer in expected["lists"].items():
            if answer["source"] == "personal":
                assert lists[arguments] == approximate_scores(answer), arguments
            else:  # trending now counts the pending purchases too
                ids, expected_ids = list_unbought_ids(lists[arguments]), list_unbought_ids(answer)
                assert (lists[arguments]["source"], ids) == (answer["source"], expected_ids[: len(ids)])
        with pytest.raises(NotFoundError, match="is erased"):
            store.run("users", "export", expected["erased_user"])
    assert [model["by_hand"] for model in store.run_json("models", "list")["models"]] == [True, False]
    assert store.run_json("train")["weights"] == expected["weights"]


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_home_opens_with_the_same_lists(tmp_path, release):
    with tarfile.open(FIXTURES / f"release-{release}" / "home.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with connect_database(Settings(home=tmp_path)) as database:
        check_release(Store(tmp_path, database), release)


def write_backup(release, directory):
    path = directory / "backup.tar"
    path.write_bytes(lzma.decompress((FIXTURES / f"release-{release}" / "backup.tar.xz").read_bytes()))
    return path


def test_backup_restores_with_the_same_lists(store):
    store.run("db", "restore", write_backup("0.2", store.home), "--yes")
    check_release(store, "0.2")


def test_dump_restores_with_the_same_lists(tmp_path):
    restore_backup(settings := Settings(home=tmp_path / "home"), write_backup("0.1", tmp_path))
    with connect_database(settings) as database:
        check_release(Store(settings.home, database), "0.1")
