"""What a refusal or a hint proposes where the headers say too little. Nothing here decides how a table is read."""

from dataclasses import replace
from itertools import zip_longest

from whyldr.ingest.dataset import Layout
from whyldr.ingest.errors import FileSettingError
from whyldr.ingest.inference.columns import Column, list_columns
from whyldr.ingest.inference.roles import Inference, is_event_type
from whyldr.ingest.readers.tables import Sheet
from whyldr.schema.conditions import NUMBER
from whyldr.schema.vocabulary import has_words

_NOT_FEEDBACK = (
    r"(id|day|week|month|year|hour|minute|second)\b|\b(price|cost|amount|total|discount|tax|age|rank|position|index"
    r"|unnamed|order|line|number|no|code|size|page|step|level|version|type|category|class|group|season|episode|gender)\b"
)


def ask_for_ids(inference: Inference) -> None:
    """Proposes columns whose values could be ids: many, some repeated, and no fractions."""
    missing = [role for role in ("user", "item") if role not in inference.roles]

    def rank_column(column: Column) -> tuple[float, ...]:
        count, row_count = len(column.distinct), column.sample.count()
        is_unfit = column.filled_share < 0.5 or column.distinct.str.contains(r"^\d+[.,]\d*[1-9]").any()
        is_few, is_id = count < min(10, row_count / 5), has_words(column.name, "ids?$")
        return is_unfit, is_few, count == row_count >= 20, not is_id, 0 if missing[1:] else -count

    columns = inference.list_unassigned() if missing else []
    answers = sorted(sorted(columns, key=rank_column)[: len(missing)], key=columns.index)
    for role, answer in zip_longest(missing, answers):
        listed = columns if role == missing[-1] else []
        inference.add_question(f"no header says which column is the {role}.", role, listed, answer)
    # Where no header is known, neither is that of the types of event.
    for column in inference.list_unassigned() if answers[1:] else ():
        is_few_words = 1 < len(column.distinct) <= min(10, column.sample.count() / 3) and column.numbers is None
        if is_few_words and "relation_column" not in inference.roles and not any(map(column.is_determined_by, answers)):
            inference.add_question(f"{column.name!r} may hold types of event.", "relation_column", [], column)


def ask_for_amounts(inference: Inference) -> list[str]:
    """The numbers that are left out, though they differ within a user and an item. A lone scale is a question."""
    if inference.questions or inference.roles.keys() & {"rating", "weight", "flags"}:
        return []
    keys = list(filter(None, map(inference.get_column, ("user", "item"))))
    amounts = [column for column in inference.list_unassigned() if _may_be_amount(column)]
    amounts = [column for column in amounts if not any(map(column.is_determined_by, keys))]
    if len(amounts) == 1 and amounts[0].fits_rating_scale and len(amounts[0].distinct) >= 3:
        answer = amounts[0] if _looks_like_ratings(amounts[0]) else None
        if "tag" not in inference.roles and (answer or "relation_column" not in inference.roles):
            text = f"{amounts[0].name!r} could be a `rating`, a `weight`, or neither (an empty `weight`)."
            inference.add_question(text, "rating" if answer else "weight", amounts, answer)
    return [column.name for column in amounts]


def _may_be_amount(column: Column) -> bool:
    if has_words(column.name, _NOT_FEEDBACK) or column.header.role not in ("", "rating", "weight", "time"):
        return False
    is_number = column.numbers is not None and len(column.numbers) > 1 and column.times is None
    return is_number and not (column.is_binary or column.is_row_number)


def _looks_like_ratings(column: Column) -> bool:
    """Unlike a rating, a quantity is mostly 1."""
    return column.fits_rating_scale and column.sample.is_in(["0", "1", "0.0", "1.0"]).sum() <= column.sample.count() / 2


def check_header(sheet: Sheet, layout: Layout) -> None:
    """For a table whose header names no user or no item. Raises if that row holds values like the others."""
    names = [f"column{index + 1}" for index in range(len(sheet.names))]
    columns = list(list_columns(replace(sheet, names=names, start=0), layout).values())
    if (widths := sheet.grid.widths) is not None and columns[1:]:
        first, second = (column.sample.drop_nulls() for column in columns[:2])
        is_ragged = widths.filter(widths > 1).n_unique() > 1 or len(second) < len(first)
        if is_ragged and second.is_in(first.implode()).any():
            cause = "this looks like one basket a line, with no header and no users. `baskets` reads it so."
            raise FileSettingError(sheet.path, 1, cause, baskets="true")
    repeats = ((column.sample == name).sum() > 1 for column, name in zip(columns, sheet.names, strict=False))
    if any(NUMBER.fullmatch(name.strip()) for name in sheet.names) or any(repeats) or len(sheet.grid.lines) == 1:
        values = "".join(f"\n  {column.describe_values()}" for column in columns[:40])
        cause = f"there is no header. Name the columns in order with `columns`.{values}"
        raise FileSettingError(sheet.path, 1, cause, columns=_propose_names(columns))


def _propose_names(columns: list[Column]) -> str:
    names: list[str] = []
    for column in columns:
        numbers, id_role = (
            column.numbers,
            next((role for role in ("user", "item") if role not in names and f"{role}s" not in names), None),
        )
        fits = {
            "time": column.times is not None and (numbers is None or (bool(names) and (numbers > 10**7).all())),
            "event_type": is_event_type(column),
            "items": id_role == "item"
            and column.distinct.str.contains(r"^\S*\d\S*( \S*\d\S*)+$").sum() > len(column.distinct) / 2,
            id_role: not (column.is_row_number and not names and len(columns) > 4),
            "rating": "event_type" not in names and _looks_like_ratings(column),
            "weight": len(columns) == 3 and numbers is not None,
        }
        names.append(
            next((role for role, is_fit in fits.items() if role and is_fit and role not in names), column.name)
        )
    return ",".join(names)
