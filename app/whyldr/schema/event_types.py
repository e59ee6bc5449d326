"""What an event means, from the whole words of its name. Tables, HTTP writes and existing graphs all use this."""

import re
import unicodedata
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from whyldr.schema.schema import Relation, Schema
from whyldr.schema.vocabulary import ROLE_WORDS, has_words, split_words


class EventType(StrEnum):
    SHOWN = "shown"
    VIEWED = "viewed"
    CARTED = "carted"
    LIKED = "liked"
    BOUGHT = "bought"
    DISLIKED = "disliked"
    TAKEN_BACK = "taken back"


class EventMeaning(NamedTuple):
    type: EventType | None  # None for a name that says nothing certain
    action: str = ""  # the usual name of what was done or taken back, such as "cart"

    @property
    def strength(self) -> int:
        """0 for an event that shows no interest, 1 for a view or an unknown name, and up to 4 for a purchase."""
        ranking = [EventType.VIEWED, EventType.CARTED, EventType.LIKED, EventType.BOUGHT]
        return ranking.index(self.type) + 1 if self.type in ranking else int(self.type is None)


# Each pattern must match all the words of a name, apart from `_FILLER_WORDS`.
_ACTIONS = {
    "purchase": (
        EventType.BOUGHT,
        r"((completed?|placed?) )?(purchase[sd]?|buys?|bought|order(s|ed)?|transactions?|sales?)"
        r"( (completed?|placed|paid|success))?|checkout completed?",
    ),
    "like": (EventType.LIKED, r"like[sd]?|loved?|(thumbs? ?)?up( ?voted?)?|positive"),
    "favorite": (EventType.LIKED, r"favs?|favou?rite[sd]?|star(red)?"),
    "follow": (EventType.LIKED, r"follow(s|ed)?|subscribed?"),
    "cart": (EventType.CARTED, r"(addto)?cart(s|ed)?|basket|bag"),
    "wishlist": (EventType.CARTED, r"(wish|watch) ?list(ed)?|saved?|bookmark(ed)?"),
    "checkout": (EventType.CARTED, r"((begin|start) )?checkout( started)?"),
    "dislike": (
        EventType.DISLIKED,
        r"dislike[sd]?|hated?|hid(e|den)?|block(ed)?|dismiss(ed)?|not interested|(thumbs? ?)?down( ?voted?)?|negative",
    ),
    # These drop no row and outrank no other type, so one word is enough.
    "impression": (
        EventType.SHOWN,
        r".*\b(impressions?|shown)\b.*|exposure|display(ed)?|skip(ped)?|ignored?"
        r"|view (list|promotion)|(list|promotion) viewed",
    ),
    "click": (EventType.VIEWED, r".*\b(click(s|ed|out)?|select(ed)?)\b.*"),
    "view": (EventType.VIEWED, r".*\b(page)?view(s|ed)?\b.*|pv|visit(ed)?|read|open(ed)?|browsed?"),
    "play": (EventType.VIEWED, r"(play|watch|listen|stream)(s|ed|es)?"),
}
_FILLER_WORDS = {*["is", "has", "was", "did", "add", "added", "to", "from", "user", "event"], *ROLE_WORDS["item"]} - {
    "bookmark",
    "place",
}
_REFUND = "(refund|return)(s|ed)?|chargeback"
_REMOVAL = rf"\b(remov(ed?|al)|deleted?|cancel(l?ed)?|undo|{_REFUND}|taken back)\b|^un ?"


def normalize_type_name(text: str) -> str:
    """`Add to cart` is ADD_TO_CART."""
    return re.sub(r"\W+", "_", re.sub(r"(?<=\w)[.!]+$", "", unicodedata.normalize("NFKC", text).strip()).upper())


@lru_cache(maxsize=1024)
def classify_event_name(name: str) -> EventMeaning:
    """`Add to cart` is carted. `order_failed` and `recorder_used` have no certain meaning."""
    words = split_words(name) + ["cart"] * has_words(name, "^product (added|removed)$")
    text = " ".join(word for word in words if word not in _FILLER_WORDS)
    remainder = " ".join(re.sub(_REMOVAL, "", text).split())
    if re.search(r"\b(no|not|non)\b(?! interested)", text):
        return EventMeaning(None)
    if text and not remainder:
        is_refund = re.fullmatch(_REFUND, text)
        action = "purchase" if is_refund else "" if text == "taken back" else None
        return EventMeaning(None) if action is None else EventMeaning(EventType.TAKEN_BACK, action)
    for action, (event_type, pattern) in _ACTIONS.items():
        if re.fullmatch(pattern, text):
            return EventMeaning(event_type, action)
        if event_type not in (EventType.SHOWN, EventType.VIEWED) and re.fullmatch(pattern, remainder):
            return EventMeaning(EventType.TAKEN_BACK, action)
    return EventMeaning(None)


def get_event_meaning(relation: Relation) -> EventMeaning:
    """The meaning that a dataset file gave the relation, or else that of its name."""
    return classify_event_name(relation.meaning or relation.type)


def list_taken_back(schema: Schema, relation: Relation) -> list[Relation]:
    """The relations whose earlier events of a pair an event of `relation` takes back."""
    event_type, action = get_event_meaning(relation)
    if event_type != EventType.TAKEN_BACK:
        return []
    meanings = {
        other: get_event_meaning(other)
        for other in schema.relations
        if (other.source, other.target) == (relation.source, relation.target) and not other.rating
    }
    return [
        other
        for other, meaning in meanings.items()
        if meaning.type != EventType.TAKEN_BACK and (meaning.action == action if action else meaning.strength > 1)
    ]
