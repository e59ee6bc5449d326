import pytest
from whyldr.experiments import exposures
from whyldr.experiments.exposures import HALF_LIFE_SECONDS, WINDOW_SECONDS, ExposureIndex


@pytest.fixture
def index():
    """Ann was shown a and b three times, at the times 1, 2 and 3."""
    index = ExposureIndex()
    for time in (1, 2, 3, 3):
        index.add_list(time, f"list-{time}", "ann", "home", 0, b'["a","b"]')
    return index


def test_exposures_count_each_list_once_and_decay(index):
    assert index.get_exposures("home", "ann", 4) == pytest.approx({"a": 3, "b": 3}, rel=1e-4)
    assert index.get_exposures("home", "ann", HALF_LIFE_SECONDS)["a"] == pytest.approx(1.5, rel=1e-4)
    assert index.get_exposures("home", "ann", WINDOW_SECONDS + 4) == {}
    assert index.get_exposures("cart", "ann", 4) == index.get_exposures("home", "bo", 4) == {}


def test_taking_an_item_cancels_its_earlier_exposures(index):
    index.add_event(2.5, "ann", "a")
    index.add_event(1.5, "ann", "a")
    assert index.get_exposures("home", "ann", 4) == pytest.approx({"a": 1, "b": 3}, rel=1e-4)


def test_later_pages_get_the_exposures_of_the_first(index):
    expected = index.get_exposures("home", "ann", 10)
    index.add_list(10, "page-1", "ann", "home", 0, b'["c"]')
    index.add_event(11, "ann", "a")
    index.add_list(12, "page-2", "ann", "home", 1, b'["d"]')
    assert index.get_exposures("home", "ann", 13, is_first_page=False) == expected


def test_exposures_follow_merges(index):
    index.add_merge("ann", "account")
    index.add_merge("phone", "account")
    index.add_list(4, "list-4", "phone", "home", 0, b'["a"]')
    assert index.get_exposures("home", "account", 5)["a"] == pytest.approx(4, rel=1e-4)


def test_memory_is_bounded(index, monkeypatch):
    monkeypatch.setattr(exposures, "MAX_BYTES", 60 * exposures.ENTRY_BYTES)
    for time in range(200):
        index.add_list(time, f"id-{time}", "bo", "home", 0, b'["a"]')
    assert index.get_exposures("home", "bo", 200)["a"] == pytest.approx(exposures.MAX_ENTRIES_PER_USER, rel=1e-3)
    for time in range(8):
        index.add_list(time, f"other-{time}", "cy", "home", 0, b'["a"]')
    assert index.size <= exposures.MAX_BYTES
    assert index.get_exposures("home", "ann", 200) == {} and index.get_exposures("home", "bo", 200)
