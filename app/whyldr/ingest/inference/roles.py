"""Each column's role. `load`, `init` and `read_frame` all decide here.

A guess may name a role, from whole words of a header and from values that agree. One that would drop rows, choose
the target or turn liking into disliking needs a name that can mean nothing else. Anything else is a `Question`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

from whyldr.ingest.event_types import MAX_EVENT_TYPES
from whyldr.ingest.inference.columns import ID_ENDINGS, NAME_ENDINGS, Column, classify_header
from whyldr.ingest.readers.tables import normalize_header
from whyldr.ingest.values import statuses
from whyldr.schema.event_types import EventType, classify_event_name
from whyldr.schema.vocabulary import GENERIC_ITEM_WORDS, ITEM_CODES, ROLE_WORDS, has_words, split_words

EDGE_ROLES = ("status", "relation_column", "rating", "flags", "weight", "time", "basket_id", "guest_id")
ROLES = ("user", "item", "tag", *EDGE_ROLES, "name", "attributes")
LIST_ROLES = ("status", "flags", "time", "attributes")  # these take several columns
_NOT_BESIDE_TAGS = ("relation_column", "flags", "basket_id", "guest_id")
_CLOCK = r"(?i)^\d\d?:\d\d[:.\d ]*([ap]m)?$"
_SESSION = r"\b(session ?(id|key|uuid|no|number)?|visit ?id)$"
_QUANTITY = r"\b(quantity|qty|units)\b"
_COMMERCE = r"\b(order|invoice|purchase|transaction|payment|product|sku|price|quantity|qty|customer)"
_ORDER_STATUS = (
    r"^((order|line|item|lineitem|purchase|transaction|invoice|payment|financial|fulfil+ment|delivery|shipping"
    r"|return|refund) )*(status|state)$"
)
_EVENT_TIME = r"\b(created?|added|event|order|purchase|invoice|transaction|review|rated|start(ed)?)"
_LATER_TIME = r"\b(updated?|modified|ship|deliver|cancel|refund|return|approv|due|required|estimat|publish|join)"


class Question(NamedTuple):
    text: str
    options: dict[str, str]  # by role, an answer that loads


@dataclass
class Inference:
    columns: Mapping[str, Column]
    roles: dict[str, list[str]]  # with the answer to each question
    questions: list[Question] = field(default_factory=list)

    def get_column(self, role: str) -> Column | None:
        return self.columns[self.roles[role][0]] if role in self.roles else None

    def list_unassigned(self) -> list[Column]:
        assigned = {name for names in self.roles.values() for name in names}
        return [column for column in self.columns.values() if column.name not in assigned]

    def add_question(self, text: str, role: str, columns: Sequence[Column], answer: Column | None) -> None:
        values = "".join(f"\n  {column.describe_values()}" for column in columns[:40])
        self.questions.append(Question(text + values, {role: answer.name if answer else ""}))
        self.roles |= {role: [answer.name]} if answer else {}

    def list_edge_keys(self, relation: str) -> list[dict[str, Any]]:
        """The keys of each [[edges]] table. `relation` takes the rows that have no type of event and no rating."""
        roles = {role: self.roles[role] for role in EDGE_ROLES if role in self.roles}
        keys: dict[str, Any] = {role: names if role in LIST_ROLES else names[0] for role, names in roles.items()}
        has_target_flag = "rating" in keys or any(classify_event_name(name).strength for name in keys.get("flags", ()))
        if "relation_column" in keys or ("flags" in keys and has_target_flag and "weight" not in keys):
            return [keys]
        if not keys.keys() >= {"rating", "weight"}:
            return [{"relation": "RATED" if "rating" in keys else relation} | keys]
        rated = {role: value for role, value in keys.items() if role not in ("weight", "basket_id", "flags")}
        return [{"relation": relation} | keys | {"rating": None}, {"relation": "RATED"} | rated]


def infer_roles(columns: Mapping[str, Column], explicit: Mapping[str, Sequence[str]]) -> Inference:
    """A role in `explicit` has those columns, which may be none."""
    result = Inference(columns, {role: list(names) for role, names in explicit.items() if names})
    for role in ROLES:
        if role not in explicit and not ("tag" in result.roles and role in _NOT_BESIDE_TAGS):
            matches = _find_columns(role, result)
            if matches[1:] and role not in LIST_ROLES:
                names = " or ".join(repr(column.name) for column in matches)
                result.add_question(f"the {role} could be {names}.", role, matches, matches[0])
            elif matches:
                result.roles[role] = [column.name for column in matches]
    return result


def _find_columns(role: str, result: Inference) -> list[Column]:
    """Those that fit the role best and equally well, or all of them for a role of `LIST_ROLES`."""
    columns, user, item = result.list_unassigned(), result.get_column("user"), result.get_column("item")
    is_only_rated = result.roles.keys() & {"relation_column", "flags", "weight", "rating"} == {"rating"}
    match role:
        case "user":
            emails = [column for column in _select(columns, r"\be ?mail\b") if column.distinct.str.contains("@").any()]
            emails = _keep_best(emails, lambda column: (-column.filled_share,))
            return find_id_columns(columns, role) or emails or _select(columns, _SESSION)[:1]
        case "item":
            return find_id_columns(columns, role) or _select(columns, "^(title|url)$")[:1]
        case "tag" if not _select(columns, _QUANTITY):  # an order's tags are the shop's
            return [
                column for column in find_id_columns(columns, role) if column.header.is_exact and not _is_label(column)
            ]
        case "status":
            return _find_statuses(columns, result)
        case "relation_column":
            return _keep_best([column for column in columns if is_event_type(column, item)], _rank_by_header)
        case "flags" if "relation_column" not in result.roles:
            return _find_flags(columns, item, has_amount=bool(result.roles.keys() & {"rating", "weight"}))
        case "rating" | "weight":
            # Beside ratings, only a quantity surely counts events.
            columns = _select(columns, _QUANTITY) if "rating" in result.roles else columns
            return _keep_best([column for column in columns if _get_amount_role(column, item) == role], _rank_amount)
        case "time":
            return _find_times(columns)
        case "basket_id" if not is_only_rated:
            matches = [column for column in columns if column.header.role == role and column.filled_share > 0.5]
            return sorted(matches, key=lambda column: bool(_select([column], _SESSION)))[:1]
        case "guest_id" if user and user.filled_share < 1:
            others = _select(result.columns.values(), rf"{_SESSION}|(anonymous|pseudo|visitor) ?(user )?id$")
            return [column for column in others if column.sample.filter(user.sample.is_null()).count()][:1]
        case "name" if item:
            return list(filter(None, [find_name_column(columns, item)]))
        case "attributes" if item:
            matches = [column for column in columns if column.header.role == "group"] + _select(columns, "^price$")
            return [column for column in matches if column.is_determined_by(item)]
    return []


def _select(columns: Iterable[Column], pattern: str) -> list[Column]:
    return [column for column in columns if has_words(column.name, pattern)]


def _keep_best(columns: list[Column], rank: Callable[[Column], tuple[float, ...]]) -> list[Column]:
    """The lowest rank is the best."""
    best_rank = min(map(rank, columns), default=())
    return [column for column in columns if rank(column) == best_rank]


def _rank_by_header(column: Column) -> tuple[bool, bool]:
    """A usual header comes first, and of those the role's own word."""
    role, word, _, is_exact = column.header
    return not is_exact, not is_exact or word != ROLE_WORDS[role][0]


def _rank_amount(column: Column) -> tuple[bool, ...]:
    return column.header.role not in ("rating", "weight"), *_rank_by_header(column), column.header.word != "overall"


def _rank_by_ending(column: Column) -> tuple[bool, bool, int]:
    ending = column.header.ending
    return ending in NAME_ENDINGS, not column.header.is_exact, (*ID_ENDINGS, "", "s", *NAME_ENDINGS).index(ending)


def is_count(column: Column) -> bool:
    """As `members` or `episodes` with one number in each cell."""
    is_list = column.is_list or column.distinct.str.contains("[, ]").any()
    return column.header.ending == "s" and not is_list and column.numbers is not None


def find_id_columns(columns: Iterable[Column], role: str) -> list[Column]:
    """One column stands for each word, as `movieId` does for `movieName`."""
    matches = [column for column in columns if column.header.role == role]
    matches = [column for column in matches if column.header.is_exact or not is_count(column)]
    matches = [column for column in matches if column.filled_share] or matches
    if any(column.header.word in ITEM_CODES for column in matches):  # `Item #` may number an order's lines
        matches = [column for column in matches if column.header.ending not in NAME_ENDINGS and "#" not in column.name]
    best = []
    for word in dict.fromkeys(column.header.word for column in _keep_best(matches, _rank_by_header)):
        best += _keep_best([column for column in matches if column.header.word == word], _rank_by_ending)
    fuller = [column for column in matches if best[0].filled_share < min(0.5, column.filled_share / 2)]
    return list(dict.fromkeys(fuller + best))


def find_name_column(columns: Iterable[Column], key: Column) -> Column | None:
    """The column that spells out an id, and agrees between its rows. A bare `name` may be the user's."""

    def rank_column(column: Column) -> int | None:
        (_, word, ending, _), words = column.header, split_words(column.name)
        is_name = ending in ("name", "title", "value")
        if word == key.header.word and (is_name or words == [word]):
            return len(words) > 2
        if words[1:] and words in ([*split_words(key.name)[:-1], ending] for ending in ("name", "title")):
            return 1
        if key.header.role == "item" and is_name and (word in GENERIC_ITEM_WORDS or key.header.word in ITEM_CODES):
            return 2 if column.header.role == "item" else None
        is_short = words == ["description"] and (column.distinct.str.len_chars() <= 100).all()
        return 3 + is_short if key.header.role != "user" and (words == ["title"] or is_short) else None

    ranks = {column: rank for column in columns if column is not key and (rank := rank_column(column)) is not None}
    constant = (column for column in ranks if column.is_determined_by(key, 1) is not False)
    return min(constant, key=ranks.__getitem__, default=None)


def _find_statuses(columns: list[Column], result: Inference) -> list[Column]:
    """These drop rows. `returned` may be said of a loan or a visitor, and `account_status` is no order's."""
    matches = []
    for column in columns:
        if has_words(column.name, r"\b(status|state)$") and not column.is_list:
            matches += [column] * any(map(statuses.is_void_status, column.read_cells().drop_nulls().unique().head(100)))
        elif has_words(column.name, statuses.VOID_FLAG):
            matches += [column] * (column.is_binary or (column.times is not None and column.filled_share < 0.5))
    is_certain = _select(matches, f"{_ORDER_STATUS}|{statuses.VOID_FLAG}") == matches
    if matches and not (is_certain and _select(result.columns.values(), _COMMERCE)):
        text = f"{matches[0].name!r} may mark rows that are no purchases. As the `status`, it leaves them out."
        result.add_question(text, "status", matches, None)
        return []
    return matches


def is_event_type(column: Column, item: Column | None = None) -> bool:
    """By a usual header, or by values that are usual types of event. Rows with no item do not count."""
    role, word, _, is_exact = column.header
    names = column.distinct if item is None else column.sample.filter(item.sample.is_not_null()).drop_nulls().unique()
    if role == "relation_column" and is_exact:  # but a bare `event` with many values is a concert, or an id
        return len(names) > 0 and (len(names) <= MAX_EVENT_TYPES or word.endswith("type"))
    if role not in ("", "relation_column", "rating", "opinion") or not 0 < len(names) <= MAX_EVENT_TYPES:
        return False
    owner = classify_header(" ".join(split_words(column.name)[-2:-1]))  # `user_type` is the user's
    is_named = role == "relation_column" and owner.role not in ("user", "item")
    known_count = sum(len(name) < 30 and classify_event_name(name).type is not None for name in names)
    return known_count >= max(len(names) / 2, 1 if is_named else 2)


def _get_flag_type(column: Column) -> EventType | None:
    """Some words, as in `on_sale`, `is_subscribed` and `likes`, as often describe an item, a user or a review."""
    event_type = classify_event_name(column.name).type
    is_vague = has_words(column.name, r"\b(sales?|open|subscribed?|up|down|blocked|hidden|(dis)?likes|follows)\b")
    return None if is_vague or event_type == EventType.TAKEN_BACK else event_type


def _find_flags(columns: list[Column], item: Column | None, has_amount: bool) -> list[Column]:
    """Columns of 0 and 1, or several of counts, named after types of event. One alone is a weight, if it can be."""
    named = [column for column in columns if _get_flag_type(column) and column.numbers is not None]
    counts = [column for column in named if column.name.lower().endswith("s") and not _is_item_property(column, item)]
    flags = [column for column in named if column.is_binary or (column in counts and counts[1:])]
    has_amount |= any(_get_amount_role(column, item) for column in columns if column not in flags)
    types = set(map(_get_flag_type, flags))
    return flags if flags[1:] or EventType.DISLIKED in types or (has_amount and EventType.SHOWN not in types) else []


def _is_label(column: Column) -> bool:
    """What a model is trained to predict: 0 and 1, or a rating. With words, a `label` is a tag."""
    return normalize_header(column.name) in ("label", "target", "converted") and column.fits_rating_scale


def _is_item_property(column: Column, item: Column | None) -> bool:
    """A quantity that is nearly always 1 agrees within each item too, but has few values."""
    return bool(item and len(column.distinct) > 10 and column.is_determined_by(item))


def _get_amount_role(column: Column, item: Column | None) -> str:
    role, word, _, is_exact = column.header
    if _is_label(column):
        return "weight" if column.is_binary else "rating"
    if role == "opinion":
        return "rating" * column.is_binary
    if role not in ("rating", "weight"):  # under `liked`, a 0 only says that the button was not pressed
        return "weight" * (_get_flag_type(column) not in (None, EventType.SHOWN) and column.is_binary)
    if not (is_exact and role == "weight") and _is_item_property(column, item):
        return ""
    if not is_exact and column.numbers is None:
        return ""
    if word in ("score", "rate", "vote", "grade"):  # each names other numbers too
        return "rating" if column.fits_rating_scale else "weight" * is_exact
    return role


def _find_times(columns: list[Column]) -> list[Column]:
    """The column of the event's own time, and of two the finer. Several are its parts."""
    named = [column for column in columns if column.header.role == "time"]
    matches = [column for column in named if column.times is not None]

    def rank_column(column: Column) -> tuple[bool, ...]:
        is_day = column.times is not None and (column.times % 86_400 == 0).all()
        is_later, is_own = has_words(column.name, _LATER_TIME), has_words(column.name, _EVENT_TIME)
        return (
            is_later,
            is_day,
            not (is_own or column.header.is_exact),
            column.numbers is None,
            *_rank_by_header(column),
        )

    matches = [column for column in matches if column.filled_share >= 0.5 or column.header.is_exact]
    if best := sorted(matches, key=rank_column)[:1]:
        clocks = [column for column in named if column.filled_share and column.distinct.str.contains(_CLOCK).all()]
        return best + clocks[: rank_column(best[0])[1]]
    parts = {normalize_header(column.name): column for column in columns}
    if parts.keys() >= {"year", "month", "day"}:
        return [
            parts[name] for name in takewhile(parts.__contains__, ("year", "month", "day", "hour", "minute", "second"))
        ]
    dates = [column for column in columns if not column.header.role and column.numbers is None]
    dates = [column for column in dates if column.times is not None]
    return [column for column in named if column.header.is_exact][:1] or dates[: len(dates) == 1]
