"""Schemas other than users, tags and annotations."""

import pytest
from support.graphs import generator
from whyldr.errors import InvalidError

GROUPS = 4


def loaded(store, types, target, edges, extra=""):
    """Every node is in the community of its number, and links only within it."""
    random, text = generator(0), "[types]\n" + "".join(f'{label} = "{letter}"\n' for label, letter in types.items())
    text += f'[recommend]\ntarget = ["{target}"]\n{extra}'
    for source, relation, end, degree in edges:
        pairs = [(a, GROUPS * b + a % GROUPS) for a in range(80) for b in random.choice(20, degree, replace=False)]
        (store.home / f"{relation}.csv").write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in pairs))
        text += f'[[edges]]\nfile = "{relation}.csv"\nrelation = "{relation}"\nfrom = "{source}:a"\nto = "{end}:b"\n'
        text += "symmetric = true\n" * (relation == "FRIEND")
    (store.home / "dataset.toml").write_text(text)
    store.run("load", store.home / "dataset.toml")
    store.run("train")


def check_lists(store):
    for user in range(4):
        items = store.run_json("recommend", user, "-n", 3, "--explain")["items"]
        assert [int(item["id"]) % GROUPS for item in items] == [user] * 3
        assert all(any(why["paths"] for why in item["why"]) for item in items)
    return items


def test_the_papers_richer_schema(store):
    (store.home / "posts.csv").write_text(
        "u,s,t\n" + "".join(f"{u},{(u + 4 * k) % 80},{u % 4}\n" for u in range(80) for k in range(6))
    )
    posts = (
        '[[annotations]]\nfile = "posts.csv"\nlabel = "SongPost"\nuser = "User:u"\nresource = "Song:s"\ntag = "Tag:t"\n'
    )
    types = {"User": "U", "Song": "S", "Playlist": "P", "Artist": "Ar", "Tag": "T", "SongPost": "As"}
    edges = [
        ("User", "FRIEND", "User", 2),
        ("User", "OWNS", "Playlist", 1),
        ("Playlist", "HOLDS", "Song", 4),
        ("Song", "BY", "Artist", 1),
    ]
    loaded(store, types, "User-SongPost-Song", edges, posts)
    for path in ("UUPS", "SPU", "SAsU"):
        weights = store.run_json("metapaths", "add", path)["weights"]
    assert {"walk:UUPS", "item-knn:SPU", "item-knn:Song-SongPost-User"} <= set(weights)
    check_lists(store)


def test_no_tags_and_other_names(store):
    loaded(
        store, {"Customer": "C", "Product": "P"}, "Customer-[BOUGHT]-Product", [("Customer", "BOUGHT", "Product", 8)]
    )
    assert " bought " in next(path["sentence"] for why in check_lists(store)[0]["why"] for path in why["paths"])
    assert set(store.run_json("train", "--preset", "hm")["weights"]) == {"popular:CP", "user-knn:CP", "item-knn:PC"}
    with pytest.raises(InvalidError, match="no tags"):
        store.run("recommend", "0", "--tag", "x")
    with pytest.raises(InvalidError, match="time"):
        store.run("evaluate", "--split", "time")


def test_a_target_through_another_node(store):
    edges = [("User", "OWNS", "Playlist", 2), ("Playlist", "HOLDS", "Song", 4)]
    loaded(store, {"User": "U", "Playlist": "P", "Song": "S"}, "User-Playlist-Song", edges)
    check_lists(store)
    own = {row["id"] for row in store.database.query("MATCH (:User {id: '0'})-->()-->(s:Song) RETURN s.id AS id")}
    assert not own & {item["id"] for item in store.run_json("recommend", "0", "-n", 100)["items"]}


def test_a_target_within_one_type(store):
    loaded(store, {"Person": "P"}, "Person-[FOLLOWS]->Person", [("Person", "FOLLOWS", "Person", 6)])
    check_lists(store)
    assert "0" not in {item["id"] for item in store.run_json("recommend", "0", "-n", 100)["items"]}
    models = store.run_json("evaluate", "--core", 2)["models"]
    assert models["auto"]["ndcg"] > 2 * models["popular"]["ndcg"]
