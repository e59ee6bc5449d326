"""What a caller with no key may see. tests/api/test_access.py has the routes."""

import polars as pl
import pytest
import whyldr
from support.lists import Site
from whyldr.errors import ForbiddenError
from whyldr.lists.options import ListOptions
from whyldr.lists.requests import ListKind, ListRequest, Role


def ask_publicly(model, stored=None, **options):
    request = ListRequest(ListKind.ITEMS, ListOptions.parse(**options), items=["war-2"], role=Role.PUBLIC)
    return Site(model).answer(request, stored and ListOptions.parse(**stored))["items"]


def test_scenario_opens_only_its_own_fields(model):
    stored = {"fields": "year", "where": "studio = Acme"}
    assert all(item["properties"]["year"] > 2000 for item in ask_publicly(model, stored, where="year > 2000"))
    for options in ({"fields": "studio"}, {"where": "year > 2000 and studio = Acme"}, {"max_per": "1:studio"}):
        with pytest.raises(ForbiddenError, match="studio"):
            ask_publicly(model, stored, **options)
    with pytest.raises(ForbiddenError, match="explain"):
        ask_publicly(model, {"explain": True})


def test_public_scores_do_not_give_away_a_scenarios_boost_by(model):
    plain = {item["id"]: item["score"] for item in ask_publicly(model, n=200)}
    scores = {item["id"]: item["score"] for item in ask_publicly(model, {"boost_by": "year", "n": 200})}
    assert scores == pytest.approx(plain, abs=1e-6)


def test_users_as_items_are_never_public(tmp_path):
    (path := tmp_path / "dataset.toml").write_text(
        """types = { User = "U" }
        recommend = { target = ["User-[FOLLOWS]->User"] }
        edges = [{ file = "follows", relation = "FOLLOWS", from = "User:a", to = "User:b" }]"""
    )
    follows = pl.DataFrame({"a": list("aabbc"), "b": list("bccda")})
    site = Site(whyldr.train_model(whyldr.read_dataset(path, tables={"follows": follows})))
    assert site.answer(ListRequest(ListKind.ITEMS, ListOptions(), "a", role=Role.API))["items"]
    with pytest.raises(ForbiddenError, match="list of User"):
        site.answer(ListRequest(ListKind.TRENDING, ListOptions(), role=Role.PUBLIC))
