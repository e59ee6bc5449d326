"""A trained model as Python users see it."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from whyldr.errors import InvalidError
from whyldr.lists import frames
from whyldr.lists.options import ListOptions, parse_id, parse_ids
from whyldr.lists.recommender import Recommender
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
        parsed_options, user_ids = ListOptions.parse(**options), None if users is None else parse_ids(users, "users")
        if items is None and tags is None:
            return frames.build_user_lists(self._recommender, user_ids, parsed_options)
        item_ids = parse_ids(() if items is None else items, "items")
        tag_ids = parse_ids(() if tags is None else tags, "tags")
        visitor: Sequence[str | None] = [None]
        answers = [
            self._recommender.recommend_items(user, parsed_options, items=item_ids, tags=tag_ids)
            for user in (visitor if user_ids is None else user_ids)
        ]
        frame = frames.convert_answers(self._recommender, answers, parsed_options)
        return frame.drop("user") if user_ids is None else frame

    def recommend_repeats(self, user: Id, **options: Any) -> pl.DataFrame:
        """The user's own items, by the estimated probability that they take them again."""
        return self._build_frame("recommend_repeats", options, parse_id(user, "user"))

    def list_trending_items(self, **options: Any) -> pl.DataFrame:
        return self._build_frame("list_trending", options).drop("user")

    def find_similar_items(self, item: Id, *, user: Id | None = None, **options: Any) -> pl.DataFrame:
        """With a `user`, it leaves out what they have or dislike."""
        item_id, user_id = parse_id(item, "item"), None if user is None else parse_id(user, "user")
        return self._build_frame("find_similar", options, self._item_label, item_id, user=user_id).drop("user")

    def find_complementary_items(self, item: Id, **options: Any) -> pl.DataFrame:
        return self._build_frame("find_complements", options, self._item_label, parse_id(item, "item")).drop("user")

    def find_audience(self, item: Id, **options: Any) -> pl.DataFrame:
        """The users most likely to take `item`."""
        return self._build_frame("find_audience", options, self._item_label, parse_id(item, "item"))

    def explain_recommendation(self, user: Id, item: Id) -> pl.DataFrame:
        """A row for each component: its `contribution`, which sum to the item's score, and a `sentence`."""
        return frames.build_explanation(self._recommender, parse_id(user, "user"), parse_id(item, "item"))

    @property
    def _item_label(self) -> str:
        return self._recommender.item_label

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(self)

    def _build_frame(self, method: str, options: dict[str, Any], *arguments: Any, **keywords: Any) -> pl.DataFrame:
        parsed_options = ListOptions.parse(**options)
        answer = getattr(self._recommender, method)(*arguments, parsed_options, **keywords)
        return frames.convert_answers(
            self._recommender, [answer], parsed_options, lists_users=method == "find_audience"
        )
