"""The usual names of columns, labels and properties, by role, in lower case and without punctuation."""

import re

# A role's first word is preferred to the rest.
ROLE_WORDS = {
    role: tuple(words.split())
    for role, words in {
        "user": "user customer member listener reviewer reader visitor person account client player login uid",
        "item": "item resource product movie film artist song track album book paper article document video "
        "game business place recipe bookmark content post sku asin isbn iid",
        "tag": "tag keyword hashtag label",
        "friend": "friend contact follows followee",
        "group": "genre category playlist author director actor brand topic group",
        "weight": "weight plays playcount count quantity score listens views clicks",
        "rating": "rating stars overall",
        "basket_id": "basket order invoice transaction session visit",
        "relation_column": "eventtype event eventname action actiontype feedbacktype interactiontype behaviortype",
        "time": "timestamp time createdat created date datetime ts unixtime unixreviewtime eventtime",
        "name": "title name",
    }.items()
}

# In order of preference. A property's node or edge is known, so words that a column would leave ambiguous count too.
NAME_PROPERTIES = ("name", *ROLE_WORDS["name"], "displayname", "fullname", "label", "username")
RATING_PROPERTIES = ROLE_WORDS["rating"]
WEIGHT_PROPERTIES = ROLE_WORDS["weight"]
TIME_PROPERTIES = ("time", *ROLE_WORDS["time"], "at", "since")


def split_words(name: str) -> list[str]:
    """`unixReviewTime`, `unix_review_time` and `Unix review time` have the same words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def has_words(name: str, pattern: str) -> bool:
    return bool(re.search(pattern, " ".join(split_words(name))))


# Patterns for the names of relations, in upper case. Each type of event is stronger than those before it.
EVENT_STRENGTHS = (
    "CART|BASKET|WISH|SAVE|BOOKMARK|CHECKOUT",
    "LIKE|LOVE|FAV|STAR(RED)?$|^(POSITIVE|(THUMBS?_?)?UP(_?VOTE)?)$",
    "PURCHASE|BUY|BOUGHT|ORDER|TRANSACTION|^SALES?$",
)
_WEAK_EVENT = "VIEW|CLICK|IMPRESSION|READ|OPEN|VISIT|SEARCH"
_NEGATED_EVENT = "REMOVE|RETURN|REFUND|CANCEL|SKIP|^UN(LIKE|FAV|FOLLOW|SAVE|STAR|SUB)"
_DISLIKE = "(^|_)(DISLIKE|BLOCK|HID(E|DEN|$)|IGNORE|DISMISS|NOT_INTERESTED|THUMBS?_?DOWN)|^(NEGATIVE|DOWN(_?VOTE)?)$"


def is_dislike(relation_type: str) -> bool:
    return bool(re.search(_DISLIKE, relation_type.upper()))


def is_negation(relation_type: str) -> bool:
    """Whether it undoes or rejects something."""
    return is_dislike(relation_type) or bool(re.search(_NEGATED_EVENT, relation_type.upper()))


def get_event_strength(relation_type: str) -> int:
    """0 for a name that says nothing, -1 for merely looking, and -2 for a negation."""
    name = relation_type.upper()
    if is_negation(name):
        return -2
    if re.search(f"(^|_|PAGE)({_WEAK_EVENT})", name):
        return -1
    return max((index for index, pattern in enumerate(EVENT_STRENGTHS, 1) if re.search(pattern, name)), default=0)
