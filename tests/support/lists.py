"""Asking a `Recommender` for lists, with no server."""

from pydantic import TypeAdapter
from whyldr.lists.answers import Answer
from whyldr.lists.recommender import Recommender
from whyldr.lists.requests import ListKind, ListRequest

_ANSWER = TypeAdapter(Answer)


class Site(Recommender):
    def recommend_items(self, user, options, items=(), tags=()):
        return self.answer(ListRequest(ListKind.ITEMS, options, user, items, tags))

    def list_trending(self, options):
        return self.answer(ListRequest(ListKind.TRENDING, options))

    def find_similar(self, label, id, options):
        return self.answer(ListRequest(ListKind.SIMILAR, options, items=[id], label=label))


def check_answer(answer):
    """It has the shape that OpenAPI describes, and no other key."""
    assert _ANSWER.validate_python(answer) == answer
    return answer


def apply_changes(recommender, *changes):
    recommender.apply_log([(recommender.graph.position + 1, changes)])


def list_ids(answer):
    return [item["id"] for item in answer["items"]]
