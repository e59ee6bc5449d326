"""What a column's values show: its type, how full it is, and whether it holds lists."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from whyldr.ingest.dataset import Layout
from whyldr.ingest.errors import FileError
from whyldr.ingest.inference.headers import HeaderMeaning, classify_column
from whyldr.ingest.readers.tables import LINE, LIST_SEPARATORS, Sheet, Table, normalize_numbers
from whyldr.ingest.values import conversion as values
from whyldr.ingest.values import ids

SAMPLE_SIZE = 20_000
_TIME_RANGE = 315_532_800, 4_102_444_800  # 1980 to 2100, which leaves out durations and most counts


@dataclass(frozen=True, eq=False)
class Profile:
    sheet: Sheet
    layout: Layout
    name: str

    @property
    def meaning(self) -> HeaderMeaning:
        return classify_column(self.name)

    @property
    def dtype(self) -> pl.DataType:
        return self.sheet.grid.dtypes[self.sheet.names.index(self.name)]

    def _read_cells(self, step: int = 1) -> pl.Series:
        return self.sheet.grid.read_columns([self.sheet.names.index(self.name)], self.sheet.start, step)[0]

    @cached_property
    def sample(self) -> pl.Series:
        """Rows from the whole table, aligned with the samples of its other columns."""
        row_count = len(self.sheet.grid.lines) - self.sheet.start
        return self._convert_to_text(self._read_cells(row_count // SAMPLE_SIZE + 1))

    @cached_property
    def distinct(self) -> pl.Series:
        """The sample's values, without marks for no value."""
        texts = self.sample.drop_nulls().unique(maintain_order=True)
        return texts.filter(~texts.str.contains(values.MISSING_VALUE))

    def read_all_distinct(self) -> pl.Series:
        cells = self._read_cells()
        cells = cells if self.dtype == pl.Object else cells.unique(maintain_order=True)
        return self._convert_to_text(cells).drop_nulls()

    def _convert_to_text(self, cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.List:
            cells = cells.list.first()
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            return pl.repeat(None, len(cells), dtype=pl.String, eager=True)
        texts = normalize_numbers(cells).cast(pl.String).str.strip_chars()
        return texts.set(texts.is_in(["", self.name.strip()]).fill_null(False), None)

    @cached_property
    def filled_share(self) -> float:
        is_placeholder = self.sample.is_in(ids.find_placeholders(self.sample))
        return (self.sample.count() - int(is_placeholder.sum())) / max(len(self.sample), 1)

    def parse_texts(
        self, parse: Callable[[Table, str], pl.Series], texts: pl.Series, strict: bool = False
    ) -> pl.Series | None:
        """None unless all `texts` fit. Where two readings do, `strict` gives None, and otherwise the first holds."""
        rows = pl.DataFrame({LINE: pl.int_range(len(texts), eager=True), self.name: texts})
        table = Table(self.sheet.path, self.layout, rows, [], self.sheet.grid.delimiter)
        try:
            parsed = parse(table, self.name).drop_nulls()
        except FileError as error:
            if strict or not error.options:
                return None
            return replace(self, layout=self.layout.model_copy(update=error.options)).parse_texts(parse, texts, True)
        return parsed if len(parsed) else None

    @cached_property
    def numbers(self) -> pl.Series | None:
        """With true and false as 1 and 0."""
        return self.parse_texts(values.parse_amounts, self.distinct)

    @cached_property
    def times(self) -> pl.Series | None:
        times = self.parse_texts(lambda table, name: values.parse_times(table, [name]), self.distinct.head(200))
        return times if times is not None and times.is_between(*_TIME_RANGE).sum() > len(times) / 2 else None

    @property
    def is_binary(self) -> bool:
        return self.numbers is not None and set(self.numbers) <= {-1, 0, 1}

    @property
    def fits_rating_scale(self) -> bool:
        """Whole or half points, up to 10."""
        numbers = self.numbers
        return numbers is not None and bool((numbers.is_between(-1, 10) & (numbers * 2 % 1 == 0)).all())

    def is_determined_by(self, key: Profile) -> bool | None:
        """Whether the rows of one key agree, as they do on an item's title. None where too few keys repeat."""
        pairs = pl.DataFrame({"key": key.sample, "value": self.sample}).drop_nulls()
        counts = pairs.group_by("key").agg(pl.len(), pl.col("value").n_unique()).filter(pl.col("len") > 1)["value"]
        return (counts == 1).sum() >= 0.8 * len(counts) if len(counts) >= 5 else None

    def detect_separator(self) -> str | None:
        """The mark between the values of a list."""
        if self.dtype != pl.String or self.distinct.is_empty():
            return None
        if self.name in self.sheet.sequence_columns:
            return " "
        if self.distinct.str.contains(r"""^\[(['"][^{]*['"])?\]$""").all():
            return ","
        counts = {mark: int(self.distinct.str.contains(mark, literal=True).sum()) for mark in LIST_SEPARATORS}
        mark = max(counts, key=counts.__getitem__)
        if not counts[mark]:
            return None
        if self.meaning.is_plural or (mark == "|" and self.meaning.role == "group"):
            return mark
        # Unlike the parts of "Smith, Ann", those of a list occur both first and later.
        lists = self.distinct.str.split(mark).list.eval(pl.element().str.strip_chars())
        later_parts = lists.list.slice(1).explode(empty_as_null=True).drop_nulls()
        recurring_count = later_parts.is_in(lists.list.first().implode()).sum()
        min_count = 2 if self.meaning.role == "group" else 3
        return mark if counts[mark] >= min_count and recurring_count >= 0.5 * len(later_parts) else None


def profile_columns(sheet: Sheet, layout: Layout) -> dict[str, Profile]:
    return {name: Profile(sheet, layout, name) for name in sheet.names[: len(sheet.grid.dtypes)] if name.strip()}
