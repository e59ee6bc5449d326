"""Each column's role, from its header and its values. `load`, `init` and `read_frame` all decide here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from whyldr.ingest.event_types import MAX_EVENT_TYPES
from whyldr.ingest.inference.headers import (
    ID_ENDINGS,
    ITEM_CODES,
    NAME_ENDINGS,
    classify_header,
    has_words,
    split_words,
)
from whyldr.ingest.inference.profiles import Profile
from whyldr.ingest.readers.tables import normalize_header
from whyldr.ingest.values import statuses
from whyldr.schema.vocabulary import ROLE_WORDS, get_event_strength

ROLES = ("user", "item", "status", "tag", "relation_column", "rating", "weight", "time", "basket_id", "name")
# A role is not looked for once any of these has a column.
_EXCLUDED_BY = {
    "relation_column": ("tag", "rating"),
    "rating": ("weight", "relation_column", "basket_id"),
    "weight": ("rating",),
    "basket_id": ("tag", "rating"),
}
_MIN_FILLED_SHARE = 0.5
_EVENT_TIME = r"\b(created?|added|event|order|purchase|invoice|transaction|review|rated|start(ed)?)"
_LATER_TIME = r"\b(updated?|modified|ship|deliver|cancel|refund|return|approv|due|required|estimat|publish|join)"
_ENGAGEMENT = (
    r"\b(pct|percent\w*|ratio|progress|complet\w+|dur|duration|played|playtime|watch\w*|hours|minutes|value)\b"
)
_NOT_FEEDBACK = (
    r"(id|day|week|month|year|hour)\b|\b(price|cost|amount|total|discount|tax|age|rank|pos|position|index|unnamed"
    r"|order|line|number|no|code|size|page|level|version|type|category|class|group|season|episode|gender)\b"
)


@dataclass
class Inference:
    columns: dict[str, list[str]] = field(default_factory=dict)  # by role. Only `status` has several.
    # Each is a list of readings that fit equally, as (role, column). `columns` has none of them.
    ambiguities: list[list[tuple[str, str]]] = field(default_factory=list)
    possible_weights: list[str] = field(default_factory=list)  # left out, so that every row counts alike

    def get_column(self, role: str) -> str | None:
        return self.columns[role][0] if role in self.columns else None


def infer_roles(profiles: Mapping[str, Profile], explicit: Mapping[str, Sequence[str]]) -> Inference:
    """A role in `explicit` has those columns, which may be none."""
    result = Inference({role: list(names) for role, names in explicit.items() if names})

    def get_unassigned() -> list[Profile]:
        return [each for name, each in profiles.items() if not any(name in names for names in result.columns.values())]

    def get_item() -> Profile | None:
        return profiles.get(result.get_column("item") or "")

    for role in ROLES:
        if role in explicit or result.columns.keys() & _EXCLUDED_BY.get(role, ()):
            continue
        names = [each.name for each in _find_columns(role, get_unassigned(), get_item())]
        if len(names) > 1 and role != "status":
            result.ambiguities.append([(role, name) for name in names])
        elif names:
            result.columns[role] = names
    if not result.ambiguities and not (result.columns.keys() | explicit) & {"rating", "weight"}:
        keys = [profiles[name] for role in ("user", "item") if (name := result.get_column(role))]
        numeric = [each for each in get_unassigned() if _may_be_feedback(each, keys)]
        result.possible_weights = [each.name for each in numeric]
        if len(numeric) == 1 and _may_be_rating(numeric[0]) and not result.columns.keys() & {"tag", "relation_column"}:
            result.ambiguities.append([(role, numeric[0].name) for role in ("rating", "weight")])
    return result


def _find_columns(role: str, columns: list[Profile], item: Profile | None) -> list[Profile]:
    """Those that fit the role best, and equally well."""
    match role:
        case "user" | "item":
            return find_id_columns(columns, role) or _find_fallback_ids(columns, role)
        case "tag":
            if any(has_words(each.name, r"\b(quantity|qty)\b") for each in columns):
                return []  # an order's tags are the shop's, and not the customer's
            return [each for each in find_id_columns(columns, role) if each.meaning.is_exact and not _is_label(each)]
        case "status":
            return list(filter(_is_status, columns))
        case "relation_column":
            return _keep_best(list(filter(_is_event_type, columns)), _rank_by_word)[:1]
        case "rating" | "weight":
            return _find_amounts(columns, role, item)
        case "time":
            return _find_times(columns)
        case "basket_id":
            return _keep_best([each for each in columns if each.meaning.role == role], _rank_by_word)[:1]
    return [name] if item and (name := find_name_column(columns, item)) else []


def _keep_best(columns: list[Profile], rank: Callable[[Profile], tuple[float, ...]]) -> list[Profile]:
    """The lowest rank is the best."""
    best_rank = min(map(rank, columns), default=())
    return [each for each in columns if rank(each) == best_rank]


def _rank_by_word(column: Profile) -> tuple[bool, int]:
    words = ROLE_WORDS.get(column.meaning.role, ())
    return not column.meaning.is_exact, (*words, column.meaning.word).index(column.meaning.word)


def _rank_by_header(column: Profile) -> tuple[bool, bool]:
    """A usual header comes first, and of those the role's own word."""
    is_inexact, index = _rank_by_word(column)
    return is_inexact, is_inexact or index > 0


def _rank_by_ending(column: Profile) -> tuple[bool, bool, int]:
    ending = column.meaning.ending
    return ending in NAME_ENDINGS, not column.meaning.is_exact, (*ID_ENDINGS, "", "s", *NAME_ENDINGS).index(ending)


def is_count(column: Profile) -> bool:
    """As `members` or `episodes` with one number in each cell."""
    is_text = column.dtype != pl.List and not column.distinct.str.contains(",", literal=True).any()
    return column.meaning.ending == "s" and is_text and column.numbers is not None


def find_id_columns(columns: Sequence[Profile], role: str) -> list[Profile]:
    """One column stands for each word, as `movieId` does for `movieName`."""
    matches = [each for each in columns if each.meaning.role == role and (each.meaning.is_exact or not is_count(each))]
    if any(each.meaning.word in ITEM_CODES for each in matches):
        matches = [each for each in matches if each.meaning.ending not in NAME_ENDINGS]
    best = []
    for word in dict.fromkeys(each.meaning.word for each in _keep_best(matches, _rank_by_header)):
        best += _keep_best([each for each in matches if each.meaning.word == word], _rank_by_ending)
    if len(best) == 1 and "#" in best[0].name:  # `Item #` may number an order's lines
        best += [each for each in matches if each.meaning.word in ITEM_CODES and each not in best]
    if len(best) == 1 and best[0].filled_share < _MIN_FILLED_SHARE:
        best += [each for each in matches if each not in best and each.filled_share > 2 * best[0].filled_share]
    return best


def _find_fallback_ids(columns: list[Profile], role: str) -> list[Profile]:
    if role == "user":
        return _keep_best(
            [
                each
                for each in columns
                if has_words(each.name, r"\be ?mail\b") and each.distinct.str.contains("@").any()
            ],
            lambda each: (-each.filled_share,),
        )
    return [each for each in columns if has_words(each.name, r"^(title|url|(item|product) description)$")][:1]


def find_name_column(columns: Sequence[Profile], key: Profile) -> Profile | None:
    """The column that spells out an id. Beside a user, a bare `name` may be the user's, but a `title` is not."""
    prefix = split_words(key.name)[:-1]

    def rank_column(column: Profile) -> int | None:
        role, word, ending, is_exact = column.meaning
        if word == key.meaning.word and (ending in ("name", "title", "value") or (is_exact and not ending)):
            return 0
        if prefix and split_words(column.name) in ([*prefix, "name"], [*prefix, "title"]):
            return 1
        if key.meaning.role == "user":
            return None
        if key.meaning.word in ITEM_CODES and role == "item" and ending in ("name", "title"):
            return 2
        header = normalize_header(column.name)
        is_short = header == "description" and (column.distinct.str.len_chars() <= 100).all()
        return 3 + is_short if (header == "title" or is_short) and column.is_determined_by(key) is not False else None

    ranks = {each: rank for each in columns if each is not key and (rank := rank_column(each)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


def _is_status(column: Profile) -> bool:
    if has_words(column.name, r"\b(status|state)$"):
        texts = column.read_all_distinct().head(100)
        return any(statuses.is_void_status(text) or has_words(text, statuses.VALID_WORDS) for text in texts)
    is_void_header = has_words(column.name, statuses.VOID_WORDS) and not has_words(column.name, r"\b(amount|by|due)\b")
    return is_void_header and (column.is_binary or (column.times is not None and column.filled_share < 0.5))


def _is_event_type(column: Profile) -> bool:
    """Types of event are a few words, unlike the ids of events."""
    if column.dtype.is_nested() or not 0 < len(column.distinct) <= MAX_EVENT_TYPES:
        return False
    is_named = column.meaning.role == "relation_column"
    if is_named and column.meaning.is_exact:
        return True
    if any(classify_header(word).role in ("user", "item") for word in split_words(column.name)[-2:-1]):
        is_named = is_named and not has_words(column.name, r"(type|kind)$")  # `user_type` is the user's
    known_count = sum(
        len(text) < 30 and get_event_strength("_".join(split_words(text))) != 0 for text in column.distinct
    )
    if is_named:
        return known_count >= len(column.distinct) / 2
    # Under any other header, such as that of a name, "Buyer One" is no purchase.
    are_keywords = column.filled_share == 1 and not column.distinct.str.contains(r"\s").any()
    return (
        column.meaning.role in ("", "rating", "opinion", "flag")
        and are_keywords
        and known_count == len(column.distinct) > 1
    )


def _is_label(column: Profile) -> bool:
    """What a model is trained to predict: 0 and 1, or a rating. With words, a `label` is a tag."""
    return (column.meaning.role == "flag" or normalize_header(column.name) == "label") and column.fits_rating_scale


def _find_amounts(columns: list[Profile], role: str, item: Profile | None) -> list[Profile]:
    def get_role(column: Profile) -> str:
        named_role, word, _, is_exact = column.meaning
        if _is_label(column):
            return "weight" if column.is_binary or named_role == "flag" else "rating"
        if named_role == "opinion":
            # Beside clicks, a 0 only says that the user did not press the button.
            return ("weight" if any(map(_is_label, columns)) else "rating") * column.is_binary
        if named_role not in ("rating", "weight"):
            return ""
        if not is_exact and (column.numbers is None or (item and column.is_determined_by(item) and _varies(column))):
            return ""
        if word in ("score", "rate", "vote", "grade"):  # each names other numbers too
            return "rating" if column.fits_rating_scale else "weight" * is_exact
        return named_role

    matches = [each for each in columns if get_role(each) == role]
    return _keep_best(
        matches,
        lambda each: (
            _is_label(each) or each.meaning.role == "opinion",
            *_rank_by_header(each),
            each.meaning.word != "overall",
        ),
    )


def _varies(column: Profile) -> bool:
    """A quantity that is nearly always 1 agrees within each item too, but is no property of the item."""
    return len(column.distinct) > 5


def _find_times(columns: list[Profile]) -> list[Profile]:
    named = [each for each in columns if each.meaning.role == "time"]
    matches = [each for each in named if each.times is not None]
    matches = [each for each in matches if each.filled_share >= _MIN_FILLED_SHARE or each.meaning.is_exact]
    if not matches:
        dates = [each for each in columns if not each.meaning.role and each.numbers is None and each.times is not None]
        return (
            _keep_best([each for each in named if each.meaning.is_exact], _rank_by_header) or dates[: len(dates) == 1]
        )

    def rank_column(column: Profile) -> tuple[bool, ...]:
        is_event_time = column.meaning.is_exact or has_words(column.name, _EVENT_TIME)
        has_time_of_day = column.times is not None and (column.times % 86_400 != 0).any()
        return has_words(column.name, _LATER_TIME), not is_event_time, not has_time_of_day, *_rank_by_header(column)

    return _keep_best(matches, rank_column)


def _may_be_feedback(column: Profile, keys: list[Profile]) -> bool:
    """A number that differs from row to row, and is no property of the user or of the item."""
    if has_words(column.name, _NOT_FEEDBACK) or column.numbers is None or len(column.numbers) < 2:
        return False
    is_candidate = column.meaning.role in ("", "rating", "weight", "flag") or has_words(column.name, _ENGAGEMENT)
    return is_candidate and column.times is None and not any(column.is_determined_by(key) for key in keys)


def _may_be_rating(column: Profile) -> bool:
    return column.fits_rating_scale and not column.is_binary and len(column.distinct) >= 3
