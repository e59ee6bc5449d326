"""What the words of a column's header suggest. `roles` checks that against the values."""

from functools import lru_cache
from typing import NamedTuple

from whyldr.ingest.readers.tables import normalize_header
from whyldr.schema.vocabulary import ROLE_WORDS, has_words, split_words

ID_ROLES = ("user", "friend", "item", "tag", "group")
ID_ENDINGS = ("id", "uuid", "guid", "uri", "key", "code", "no", "nr", "number", "idx", "ids")
NAME_ENDINGS = ("name", "title", "value", "email")
ITEM_CODES = ("sku", "asin", "isbn", "stockcode", "ean", "upc", "gtin")
_ENDINGS = ("id", "", "s", "ids", "name", "title", "value")
_ENDINGS_BY_ROLE = dict.fromkeys(["weight", "rating", "time", "name", "relation_column"], ("",)) | {
    "basket_id": ("id", "no", "number")
}
# These name a role only where no word of ROLE_WORDS does.
_SECONDARY_WORDS = {
    "user": "buyer shopper viewer subscriber student learner patron borrower rater cust usr profile",
    "item": "anime manga course lesson app restaurant beer wine joke hotel listing job news story episode show "
    "program podcast offer variant prod lineitem stockcode ean upc gtin",
    "group": "subcategory publisher department aisle cuisine",
    "basket_id": "receipt cart purchase",
}
_ROLES_BY_WORD = {
    word: role
    for role in (*ID_ROLES, "basket_id")
    for word in (*ROLE_WORDS[role], *_SECONDARY_WORDS.get(role, "").split())
}
# Patterns for a header's words, joined by spaces. The first match holds.
_PATTERNS = {
    "": r"\b(avg|average|mean|median|max|min|helpful\w*|imdb|birth\w*|dob|release\w*|expir\w+|regist\w+|signup"
    r"|(ratings?|reviews?|comments?|votes?|stock|followers?) (count|number|quantity)|in stock)\b",
    "time": r"(date|time|timestamp)\b|\b(date|ts|dt|dat|when|epoch)\b| (at|on)$",
    "rating": r"(ratings?|\b(stars?|overall|rate|grade|vote|score))( value| given| out of| to| \d+)*$",
    "weight": r"\b(quantity|qty|units)\b|\b(count|cnt|plays|listens|views|clicks|purchases|visits|freq|frequency)$",
    "flag": r"^((is|has|was|did) )?(label|target|y|click(ed)?|purchased?|bought|watched|viewed|converted)$",
    "opinion": r"^((is|has|was|did) )?(liked?|recommend(ed)?|voted up|thumbs? up|positive)$",
    "relation_column": r"\b(type|kind|behaviou?r|action|event|interaction|activity|feedback|verb)$",
}


class HeaderMeaning(NamedTuple):
    role: str
    word: str
    ending: str
    is_exact: bool = False  # the whole header is a usual one

    @property
    def is_plural(self) -> bool:
        return self.ending in ("s", "ids")


KNOWN_HEADERS = {
    (word + ending).replace("categorys", "categories"): HeaderMeaning(role, word, ending, True)
    for role, words in ROLE_WORDS.items()
    for word in words
    for ending in _ENDINGS_BY_ROLE.get(role, _ENDINGS)
}


def classify_header(name: str) -> HeaderMeaning:
    """By the whole name, which may also be a label or a file's stem."""
    key = normalize_header(name)
    # `Book-Rating` and `user_rating` are ratings. `average_rating` is not.
    if (owner := KNOWN_HEADERS.get(key.removesuffix("rating"))) and key.endswith("rating"):
        key = "rating" if owner.role in ("user", "item") else key
    return KNOWN_HEADERS.get(key, HeaderMeaning("", key, ""))


@lru_cache(maxsize=4096)
def classify_column(name: str) -> HeaderMeaning:
    """By the whole name, or else by its words: `shop_book_id` holds the ids of books."""
    if (meaning := classify_header(name)).role or not (words := split_words(name)):
        return meaning
    ending = next((each for each in (*ID_ENDINGS, *NAME_ENDINGS) if meaning.word.endswith(each)), "")
    for word, word_ending in ((meaning.word, ""), (meaning.word.removesuffix(ending), ending)):
        if _ROLES_BY_WORD.get(word) == "basket_id" and word_ending not in ID_ENDINGS:
            continue
        if word in _ROLES_BY_WORD:
            return HeaderMeaning(_ROLES_BY_WORD[word], word, word_ending)
    for role, pattern in _PATTERNS.items():
        if has_words(name, pattern) or (role and has_words(name.rpartition(".")[2], pattern)):
            return HeaderMeaning(role or "attribute", words[-1], "")
    if words[0] in ("is", "has", "n", "num", "total"):
        return meaning
    ending = words.pop() if words[-1] in (*ID_ENDINGS, *NAME_ENDINGS) else ""
    # Only `id` may stand apart from its noun: `user_pseudo_id` is a user, and `user_zip_code` is not.
    for word in reversed(words if ending == "id" else words[-1:]):
        singular = word if word in _ROLES_BY_WORD else word.removesuffix("s")
        role = _ROLES_BY_WORD.get(singular, "")
        if role and (role != "basket_id" or ending in ID_ENDINGS):
            return HeaderMeaning(role, singular, ending or "s" * (word != singular))
    return meaning
