"""The loaders: on the published files where they are at hand, and on synthetic ones in their layout."""

import hashlib
import os
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from support.ingest import get_rows, get_shared_path, join_notes, read_error, read_input, write_file
from whyldr import resources
from whyldr.errors import UnavailableError
from whyldr.ingest.sources import get_modification_time, read_dataset, read_source
from whyldr.schema.schema import RatingScale


def test_lastfm_has_its_published_counts():
    contents = read_input("lastfm", get_shared_path("data/hetrec2011-lastfm-2k"))
    actual = get_rows(contents)
    artists = {id: name for id, _, name in actual["Artist"]}

    assert len(actual["Annotation"]) == 71_064
    assert sum(len(tags) for _, _, tags, _ in actual["Annotation"]) == 186_479
    assert len(actual["LISTENED"]) == 92_834
    assert len(actual["FRIEND"]) == 12_717
    assert len({artist for _, artist, _, _ in actual["Annotation"]} - set(artists)) == 390
    assert {'"Weird Al" Yankovic', "Björk", "AC/DC"} <= set(artists.values())
    assert "español" in dict(actual["Tag"]).values()
    assert contents.schema.target == ("User-Annotation-Artist", "User-[LISTENED]-Artist")
    assert "skipped" not in join_notes(contents)


def test_movielens_small_has_its_published_counts():
    actual = get_rows(read_input("movielens", get_shared_path("data/ml-latest-small")))

    assert len(actual["Movie"]) == 9_742
    assert ("11", 1995, "American President, The (1995)") in actual["Movie"]
    assert len(actual["RATED"]) == 100_836
    assert len({user for user, *_ in actual["RATED"]}) == 610
    assert sum(len(tags) for _, _, tags, _ in actual["Annotation"]) == 3_683
    assert len({genre for _, genre in actual["HAS_GENRE"]}) == 19


@pytest.mark.parametrize("task", ["lastfm-tags", "lastfm-discover", "lastfm-cross", "citeulike-a"])
def test_each_benchmark_task_loads_whole(task):
    contents = read_input(get_shared_path(f"bench/tasks/{task}"))
    assert all(len(rows) for _, rows in [*contents.edges, *contents.annotations])
    assert "skipped" not in join_notes(contents)


@pytest.fixture
def movielens_10m(tmp_path):
    write_file(
        tmp_path / "movies.dat",
        '1::Léon: The Professional (1994)::Crime|Drama\n2::"Great Performances" Cats (1998)::Musical\n'
        "3::Pull My Daisy (1958)::(no genres listed)\n",
    )
    write_file(tmp_path / "ratings.dat", "1::1::4::838985046\n1::2::3.5::838983525\n2::2::5::838983392\n")
    write_file(tmp_path / "tags.dat", '1::1::Hit Man::1215184630\n2::3::"beat", a:b::1188263867\n')
    return read_input("movielens", tmp_path)


def test_movielens_10m_is_known_by_its_files(movielens_10m):
    actual = get_rows(movielens_10m)
    assert actual["Movie"][:2] == [
        ("1", 1994, "Léon: The Professional (1994)"),
        ("2", 1998, '"Great Performances" Cats (1998)'),
    ]
    assert actual["HAS_GENRE"] == [("1", "Crime"), ("1", "Drama"), ("2", "Musical")]
    assert actual["Annotation"] == [
        ("1", "1", ["hit man"], 1215184630),
        ("2", "3", ['"beat", a:b'], 1188263867),
    ]


def test_a_rating_of_four_is_liked_and_every_rating_is_seen(movielens_10m):
    actual, schema = get_rows(movielens_10m), movielens_10m.schema
    assert schema.get_relation("User-[RATED]->Movie").rating == RatingScale(0.5, 5, 4, 2)
    assert [row[:3] for row in actual["RATED"]] == [("1", "1", 4), ("1", "2", 3.5), ("2", "2", 5)]
    assert schema.target == ("User-[RATED]-Movie",)
    assert "User-[RATED]-Movie" in schema.seen


TAS = (
    "1\tWeb\t10\t1\t2008-01-02 00:00:00\n1\tc:\\\\dos\t10\t1\t2008-01-02 00:00:00\n"
    '2\t"web\t11\t1\t2008-01-03 00:00:00\n2\tgraphs\t12\t2\t2008-01-04 00:00:00\n'
)


def test_bibsonomy_loads_from_tas_alone(tmp_path):
    write_file(tmp_path / "tas", TAS)
    contents = read_input("bibsonomy", tmp_path)
    assert get_rows(contents)["Annotation"] == [
        ("1", "10", ["web", "c:\\dos"], 1199232000),
        ("2", "11", ['"web'], 1199318400),
        ("2", "12", ["graphs"], 1199404800),
    ]
    assert "bookmark: this optional table is not there" in join_notes(contents)


def test_bibsonomy_joins_the_posts_of_one_resource(tmp_path):
    write_file(tmp_path / "tas", TAS)
    page = "\tabc\thttp://example.org/\tAn example\t{}\t2008-01-02 00:00:00\n"
    write_file(tmp_path / "bookmark", "10" + page.format("two\r\\\nlines,\\\ta tab") + "11" + page.format("\\N"))
    paper = ["12", *["\\N"] * 26, "h0", "h1", "h2", "article", "On graphs", "Someone", "\\N", "2007"]
    write_file(tmp_path / "bibtex", "\t".join(paper) + "\n")
    actual = get_rows(read_input("bibsonomy", tmp_path))
    assert [row[:2] for row in actual["Annotation"]] == [("1", "abc"), ("2", "abc"), ("2", "h1")]
    assert actual["Resource"] == [("abc", "http://example.org/", "An example"), ("h1", "On graphs")]


def test_a_table_shaped_like_the_amazon_tags_loads(tmp_path):
    text = "customer_id\tASIN\ttag\nA2X\t0439023483\tYoung Adult\nA2X\t0439023483\tdystopia\nA9\tB00E9\tgift\n"
    assert get_rows(read_input(write_file(tmp_path / "amazon.tsv", text))) == {
        "Annotation": [("A2X", "0439023483", ["young adult", "dystopia"]), ("A9", "B00E9", ["gift"])]
    }


def test_the_sample_is_the_same_each_time_and_says_it_is_synthetic():
    contents = read_input("sample")
    assert get_rows(contents) == get_rows(read_input("sample"))
    assert "synthetic" in join_notes(contents)
    assert ("AC/DC", "rock", "AC/DC") in get_rows(contents)["Artist"]


@pytest.mark.parametrize("path", sorted(resources.LOADERS.glob("*.toml")), ids=lambda path: path.stem)
def test_each_loader_words_its_relations_and_names_its_items(path):
    dataset = read_dataset(path)
    named = {dataset.types[nodes.id.label].letter for nodes in dataset.nodes if nodes.name}
    assert "R" in named
    assert [edges.relation for edges in dataset.edges if not edges.phrase] == []


def test_a_loader_with_no_download_asks_for_its_directory():
    assert "whyldr load movielens DIR" in str(read_error("movielens"))


def test_an_unknown_source_lists_the_loaders():
    assert "lastfm" in read_error("last.fm").details["choices"]


@pytest.fixture
def published(tmp_path):
    """A dataset file whose archive is served on loopback, and the archive."""
    (tmp_path / "tables").mkdir()
    write_file(tmp_path / "tables" / "saved.csv", "user,item\nann,a\n")
    shutil.make_archive(tmp_path / "data", "zip", tmp_path / "tables")
    archive = tmp_path / "data.zip"
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        text = f"""
            types = {{ User = "U", Item = "R" }}
            recommend.target = "User-[SAVED]-Item"
            download.url = "http://127.0.0.1:{server.server_port}/data.zip"
            download.sha256 = "{hashlib.sha256(archive.read_bytes()).hexdigest()}"
            edges = [{{ file = "saved.csv", relation = "SAVED", from = "User:user", to = "Item:item" }}]
        """
        yield str(write_file(tmp_path / "dataset.toml", text)), archive
        server.shutdown()


def test_an_archive_is_downloaded_once(published, tmp_path):
    source, archive = published
    first = read_source(source, None, None, tmp_path / "cache")
    archive.unlink()
    again = read_source(source, None, None, tmp_path / "cache")
    assert get_rows(first) == get_rows(again) == {"SAVED": [("ann", "a")]}


def test_a_changed_archive_is_refused(published, tmp_path):
    source, archive = published
    archive.write_bytes(archive.read_bytes() + b"x")
    with pytest.raises(UnavailableError, match="SHA256"):
        read_source(source, None, None, tmp_path / "cache")


def test_modification_time_of_a_loader_is_that_of_its_newest_table(tmp_path):
    for name, modified_time in (("ratings.csv", 2_000), ("movies.csv", 1_000), ("unrelated.csv", 1)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (modified_time, modified_time))
    assert get_modification_time("movielens", tmp_path) == 2_000
