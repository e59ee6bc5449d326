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
        "time": "timestamp time createdat created date datetime ts unixtime eventtime",
    }.items()
}

GENERIC_ITEM_WORDS = ("item", "product", "prod", "article", "lineitem")
ITEM_CODES = ("sku", "asin", "isbn", "stockcode", "ean", "upc", "gtin")
# These name a role only where no word of ROLE_WORDS does.
SECONDARY_WORDS = {
    role: tuple(words.split())
    for role, words in {
        "user": "buyer shopper viewer subscriber student learner patron borrower rater cust usr profile anonymous",
        "item": "anime manga course lesson app restaurant beer wine joke hotel listing job news story episode show "
        f"program podcast offer variant prod lineitem {' '.join(ITEM_CODES)}",
        "tag": "",
        "friend": "",
        "group": "subcategory publisher department aisle cuisine",
        "basket_id": "receipt cart purchase",
    }.items()
}

# In order of preference. A property's node or edge is known, so words that a column would leave ambiguous count too.
NAME_PROPERTIES = ("name", "title", "displayname", "fullname", "label", "username")
TIME_PROPERTIES = ("time", *ROLE_WORDS["time"], "at", "since")


def split_words(name: str) -> list[str]:
    """`unixReviewTime`, `unix_review_time` and `Unix review time` have the same words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def has_words(name: str, pattern: str) -> bool:
    return bool(re.search(pattern, " ".join(split_words(name))))
