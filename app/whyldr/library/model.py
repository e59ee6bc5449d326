"""A trained model as Python users see it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import polars as pl

from whyldr.errors import InvalidError
from whyldr.lists import frames
from whyldr.lists.options import ListOptions, parse_id, parse_ids
from whyldr.lists.recommender import Recommender
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.model import model

type Id = str | int


class Model(model.Model):
    """Each list is a polars frame with `rank`, `score` and `name`, and takes the HTTP API's options as keywords."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_recommender"}

    def recommend_items(
        self,
        users: Id | Iterable[Id] | None = None,
        *,
        items: Id | Iterable[Id] | None = None,
        tags: Id | Iterable[Id] | None = None,
        **options: Any,
    ) -> pl.DataFrame:
        """Lists for `users`, who are looking at `items`. With no users: a visitor's list, or else every user's."""
        if "user" in options:
            raise InvalidError("There is no option 'user'. Pass one id or several as `users`.")
        item_ids = parse_ids(() if items is None else items, "items")
        tag_ids = parse_ids(() if tags is None else tags, "tags")
        if users is None and (items is not None or tags is not None):
            return self._build_frame(ListKind.ITEMS, options, items=item_ids, tags=tag_ids).drop("user")
        request = ListRequest(ListKind.ITEMS, ListOptions.parse(**options), items=item_ids, tags=tag_ids)
        return frames.build_user_lists(self._recommender, request, None if users is None else parse_ids(users, "users"))

    def recommend_repeats(self, user: Id, **options: Any) -> pl.DataFrame:
        """The user's own items, by the estimated probability that they take them again."""
        return self._build_frame(ListKind.REPEAT, options, parse_id(user, "user"))

    def list_trending_items(self, *, user: Id | None = None, **options: Any) -> pl.DataFrame:
        """With a `user`, it leaves out what they have or dislike."""
        return self._build_frame(ListKind.TRENDING, options, user).drop("user")

    def find_similar_items(self, item: Id, *, user: Id | None = None, **options: Any) -> pl.DataFrame:
        """With a `user`, it leaves out what they have or dislike."""
        return self._build_frame(ListKind.SIMILAR, options, user, items=[parse_id(item, "item")]).drop("user")

    def find_complementary_items(
        self, item: Id | Iterable[Id], *, user: Id | None = None, **options: Any
    ) -> pl.DataFrame:
        """For one item, which must exist, or for a cart of several, of which unknown ones are ignored."""
        ids, is_cart = parse_ids(item, "item"), isinstance(item, Iterable) and not isinstance(item, str)
        return self._build_frame(ListKind.COMPLEMENTARY, options, user, items=ids, is_cart=is_cart).drop("user")

    def find_audience(self, item: Id, **options: Any) -> pl.DataFrame:
        """The users most likely to take `item`."""
        return self._build_frame(ListKind.AUDIENCE, options, items=[parse_id(item, "item")])

    def explain_recommendation(self, user: Id, item: Id) -> pl.DataFrame:
        """A row for each component: its `contribution`, which sum to the item's score, and a `sentence`."""
        return frames.build_explanation(self._recommender, parse_id(user, "user"), parse_id(item, "item"))

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(self)

    def _build_frame(
        self, kind: ListKind, options: dict[str, Any], user: Id | None = None, **subject: Any
    ) -> pl.DataFrame:
        user_id = None if user is None else parse_id(user, "user")
        answer = self._recommender.answer(
            request := ListRequest(kind, ListOptions.parse(**options), user_id, **subject)
        )
        return frames.convert_answers(self._recommender, [answer], request.options, kind is ListKind.AUDIENCE)
