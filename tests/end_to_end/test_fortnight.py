"""Two simulated weeks of a synthetic site, checked every night against a record that is kept without whyldr."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

from support.processes import wait_until
from support.sync import format_now
from whyldr.store.records import metadata

DATASET = """
types = { User = "U", Film = "R", Genre = "G", Tag = "T" }
recommend = { target = "User-[VIEWED]-Film" }
nodes = [{ file = "TITLE.csv", id = "Film:a", name = "b" }]
annotations = [{ file = "TAGGED.csv", user = "User:a", resource = "Film:b", tag = "Tag:c" }]
edges = [
  { file = "IN.csv", relation = "IN", from = "Film:a", to = "Genre:b" },
  { file = "VIEWED.csv", relation = "VIEWED", from = "User:a", to = "Film:b", time = "c" },
  { file = "RATED.csv", relation = "RATED", from = "User:a", to = "Film:b", rating = "c", scale = [1, 5] },
]
"""
# A fact is a table's name and one of its rows.
FACT_QUERY = """
MATCH (a:Film) WHERE a.name IS NOT NULL RETURN ['TITLE', a.id, a.name, ''] AS fact
UNION ALL MATCH (a)-[:IN]->(b) RETURN ['IN', a.id, b.id, ''] AS fact
UNION ALL MATCH (a)-[edge:RATED]->(b) RETURN ['RATED', a.id, b.id, toInteger(edge.weight)] AS fact
UNION ALL MATCH (a)-[edge:VIEWED]->(b) UNWIND coalesce(edge.event_times, [edge.time]) AS time
  RETURN ['VIEWED', a.id, b.id, toInteger(time)] AS fact
UNION ALL MATCH (a)-[:MADE]->(post)-[:ON]->(b), (post)-[:WITH]->(c) RETURN ['TAGGED', a.id, b.id, c.id] AS fact"""
TABLES = ("TITLE", "IN", "VIEWED", "RATED", "TAGGED")
USERS, GENRES, TAGS = [f"user-{number}" for number in range(30)], ["comedy", "drama", "horror"], ["dark", "odd", "slow"]
ERASURE_DAYS, TRAINING_DAYS, BACKUP_DAY, RESTORE_DAY = {4: "user-3", 10: "user-7"}, (5, 13), 9, 11


class Site:
    """`facts` is the site's own database, which ignores erasures. `expected` is what whyldr should hold."""

    def __init__(self, store):
        self.store, self.random, self.clock = store, random.Random(0), count(1_700_000_000, 600)
        self.facts, self.expected, self.erased = set(), set(), set()
        for number in range(40):
            self.add_film(f"film-{number}")
        for user in USERS * 8:
            self.facts.add(("VIEWED", user, self.choose_film(), next(self.clock)))
        for user in USERS * 2:
            self.replace_fact("RATED", user, self.choose_film(), self.random.randint(1, 5))
            self.facts.add(("TAGGED", user, self.choose_film(), self.random.choice(TAGS)))

    def list_facts(self, table):
        return sorted(fact for fact in self.facts if fact[0] == table)

    def choose_film(self):
        return self.random.choice(self.list_facts("TITLE"))[1]

    def add_film(self, film):
        self.facts |= {("TITLE", film, film.title(), ""), ("IN", film, self.random.choice(GENRES), "")}

    def replace_fact(self, *fact, key_length=3):
        self.facts = {old for old in self.facts if old[:key_length] != fact[:key_length]} | {fact}

    def change_offline(self, day):
        """What whyldr learns only from the export. Returns the withdrawn film."""
        withdrawn = self.choose_film()
        self.facts = {fact for fact in self.facts if withdrawn not in fact}
        self.add_film(f"release-{day}")
        self.replace_fact("IN", self.choose_film(), self.random.choice(GENRES), "", key_length=2)
        self.replace_fact("TITLE", self.choose_film(), f"Retitled {day}", "", key_length=2)
        for table in ("VIEWED", "RATED", "TAGGED"):
            self.facts.remove(self.random.choice(self.list_facts(table)))
        self.facts.add(("VIEWED", "user-3", f"release-{day}", next(self.clock)))
        return withdrawn

    def write_live(self, served, users):
        """A view, a rating and a tag by each user, and the deletion of one of their pairs."""
        for user in sorted(set(users) - self.erased):
            film, time, stars = self.choose_film(), next(self.clock), self.random.randint(1, 5)
            pair, tag = {"from": user, "to": film}, f"tag-{time}"
            edges = [pair | {"relation": "VIEWED", "time": time}, pair | {"relation": "RATED", "weight": stars}]
            served.post("/edges", json=edges).raise_for_status()
            served.post("/annotations", json=[{"user": user, "resource": film, "tags": [tag]}]).raise_for_status()
            added = {("VIEWED", user, film, time), ("RATED", user, film, stars), ("TAGGED", user, film, tag)}
            _, _, viewed, _ = min(fact for fact in self.expected | added if fact[:2] == ("VIEWED", user))
            served.request("DELETE", "/edges", json=[pair | {"relation": "VIEWED", "to": viewed}]).raise_for_status()
            self.facts, self.expected = (
                {
                    fact
                    for fact in {old for old in facts if old[:3] != ("RATED", user, film)} | added
                    if fact[:3] != ("VIEWED", user, viewed)
                }
                for facts in (self.facts, self.expected)
            )

    def export_tables(self):
        for table in TABLES:
            rows = (",".join(map(str, fact[1:])) for fact in self.list_facts(table))
            (self.store.home / f"{table}.csv").write_text("\n".join(["a,b,c", *rows]))
        (path := self.store.home / "dataset.toml").write_text(DATASET)
        return path

    def drop_erased(self, facts):
        return {fact for fact in facts if self.erased.isdisjoint(fact)}

    def read_graph(self):
        facts = [tuple(row["fact"]) for row in self.store.database.query(FACT_QUERY)]
        assert len(facts) == len(set(facts))
        return set(facts)

    def check_graph(self):
        assert self.read_graph() == self.expected
        users = self.store.database.query("MATCH (n:User) RETURN collect(n.id) AS ids")[0]["ids"]
        assert self.erased.isdisjoint(users)
        assert not metadata.holds_others_data(self.store.database)


@contextmanager
def repeat_in_background(work):
    """`work` takes the number of its call. It has run at least once when the block starts."""
    has_run, is_stopped = threading.Event(), threading.Event()

    def repeat():
        for number in count():
            work(number)
            has_run.set()
            if is_stopped.wait(0.02):
                return

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            wait_until(lambda: has_run.is_set() or future.done())
            yield
        finally:
            is_stopped.set()
        future.result()


def test_graph_equals_the_record_after_a_fortnight(store):
    site, backup_path, concurrent_views = Site(store), store.home / "backup.tar", []
    store.run("load", site.export_tables(), "--sync")
    site.expected = set(site.facts)
    store.run("train", "--preset", "h")
    with store.serve() as served:

        def request_list(number):
            assert served.get_ids(f"/recommend/{USERS[number % len(USERS)]}")

        def write_view(number):
            fact = ("VIEWED", f"visitor-{number % 5}", site.choose_film(), next(site.clock))
            edge = dict(zip(("relation", "from", "to", "time"), fact, strict=True))
            served.post("/edges", json=[edge]).raise_for_status()
            concurrent_views.append(fact)

        for day in range(1, 15):
            site.write_live(served, site.random.sample(USERS, 4))
            if user := ERASURE_DAYS.get(day):
                served.delete(f"/nodes/User/{user}").raise_for_status()
                site.erased.add(user)
                site.expected = site.drop_erased(site.expected)
            if day == BACKUP_DAY:
                with repeat_in_background(write_view):
                    store.run("db", "backup", backup_path)
                backed_up = set(site.expected)
                site.facts.update(concurrent_views)
                site.expected.update(concurrent_views)
            if day == RESTORE_DAY:
                store.run("db", "restore", backup_path, "--yes")
                # The backup is of one moment, so it has the writes up to some one, and none after.
                view_count = len(site.read_graph().intersection(concurrent_views))
                assert view_count > 0
                site.expected = site.drop_erased(backed_up.union(concurrent_views[:view_count]))
                wait_until(lambda: served.admin.get("/admin/nodes/User/user-7").status_code == 404)
            site.check_graph()

            withdrawn = site.change_offline(day)
            path, export_time = site.export_tables(), format_now()  # the simulated clock is in the past
            site.write_live(served, [f"newcomer-{day}"])  # too late for the export
            with repeat_in_background(request_list):
                store.run("load", path, "--sync", "--as-of", export_time)
            site.expected = site.drop_erased(site.facts)
            site.check_graph()
            if day in TRAINING_DAYS:
                assert served.wait_for_job(served.admin.post("/admin/train"))["state"] == "done"
            wait_until(
                lambda film=withdrawn: film not in served.get_ids("/recommend/user-0", n=100, exclude_seen=False)
            )
        assert [served.admin.get(f"/admin/nodes/User/{user}").status_code for user in site.erased] == [404, 404]
