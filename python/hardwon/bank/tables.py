"""The SQL of patterns and of the recall log."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from hardwon.bank import tiers
from hardwon.bank.records import Pattern
from hardwon.db import IN_LIST, Database, Row, sql_list
from hardwon.values import from_json, to_json

OWN_TASK = 0
KEPT_RECALLS = 50_000

_FIELDS = ", ".join([*Pattern.__struct_fields__[:-2], "recent_rate"])
_STANDING = "success_score, successes, failures, recent_rate, last_outcome_at"


class Task(NamedTuple):
    """A task as an outcome or a recall keeps it."""

    key: int = OWN_TASK
    model: str | None = None
    vector: bytes | None = None
    text: str | None = None


class Tally(NamedTuple):
    task: str
    outcomes: float
    recent_rate: float | None
    turns: float
    merged_into: str | None


class Logged(NamedTuple):
    task: Task
    shown: dict[str, float]
    reward: float | None
    credited: dict[str, float]


def _pattern(row: Row, now: float) -> Pattern:
    context, tags = None if row[5] is None else from_json(row[5]), from_json(row[6])
    standing = tiers.standing(row[4], row[13], row[14], row[18], now - (row[15] or now))
    fields: Row = (*row[:5], context, tags, *row[7:18], *standing)
    return Pattern(*fields)


class PatternTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def insert(self, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            names = list(rows[0])
            self._db.execute_many(
                f"INSERT INTO bank_patterns ({', '.join(names)}) "
                f"VALUES (?{', ?' * (len(names) - 1)})",
                ([row[name] for name in names] for row in rows),
            )

    def update(self, id: str, **columns: object) -> None:
        changes = ", ".join(f"{name} = ?" for name in columns)
        self._db.execute(
            f"UPDATE bank_patterns SET {changes} WHERE id = ?", (*columns.values(), id)
        )

    def delete(self, ids: Iterable[str]) -> None:
        self._db.execute(f"DELETE FROM bank_patterns WHERE id {IN_LIST}", (sql_list(ids),))

    def get(self, ids: Iterable[str], now: float) -> dict[str, Pattern]:
        return {row[0]: _pattern(row, now) for row in self._among(_FIELDS, ids)}

    def present(self, ids: Iterable[str]) -> set[str]:
        return {row[0] for row in self._among("id", ids)}

    def ranking_facts(self, ids: Iterable[str]) -> dict[str, Row]:
        columns = "id, strategy_key, success_score, turns, last_outcome_at, failures"
        return {row[0]: row[1:] for row in self._among(columns, ids)}

    def tallies(self, ids: Iterable[str]) -> dict[str, Tally]:
        rows = self._among("id, task, successes + failures, recent_rate, turns, merged_into", ids)
        return {row[0]: Tally(*row[1:]) for row in rows}

    def add_outcomes(self, changes: Iterable[Row], reward: float, now: float) -> None:
        """Each change is a pattern's id, its share of the outcome and its new recent rate."""
        self._db.execute_many(
            "UPDATE bank_patterns SET successes = successes + ?, failures = failures + ?, "
            "turns = turns + ?, recent_rate = ?, last_outcome_at = ? WHERE id = ?",
            [
                (share * reward, share * (1 - reward), share, rate, now, id)
                for id, share, rate in changes
            ],
        )

    def add_counts(self, id: str, of: Pattern, sign: int) -> None:
        """Never below 0, which taking back a merge could reach after a reset."""
        names = ("usage_count", "successes", "failures")
        [counts] = self._among(", ".join(names), [id])
        sums = {
            n: max(0, old + sign * getattr(of, n)) for n, old in zip(names, counts, strict=True)
        }
        self.update(id, **sums)

    def mark_used(self, ids: Iterable[str], now: float) -> None:
        self._db.execute(
            "UPDATE bank_patterns SET usage_count = usage_count + 1, last_used_at = ? "
            f"WHERE id {IN_LIST}",
            (now, sql_list(ids)),
        )

    def active_ids(self) -> list[str]:
        return self._db.column("SELECT id FROM bank_patterns WHERE retired_at IS NULL")

    def newest(
        self, category: str | None, tag: str | None, retired: bool, now: float
    ) -> Generator[Pattern, None, None]:
        """Read only as far as they are asked for. Close it, since it holds the store's lock."""
        # The quoted tag is only a sieve: another tag may end in the same characters.
        sieve = "replace(tags, ?, '') != tags"
        given = {"category = ?": category, sieve: tag and to_json(tag, "tag")}
        conditions = {sql: value for sql, value in given.items() if value is not None}
        rows = self._db.each(
            f"SELECT {_FIELDS} FROM bank_patterns WHERE retired_at IS {'NOT ' * retired}NULL "
            f"{''.join(f'AND {sql} ' for sql in conditions)} ORDER BY created_at DESC, id",
            [*conditions.values()],
        )
        with closing(rows):
            for row in rows:
                pattern = _pattern(row, now)
                if tag in (None, *pattern.tags):
                    yield pattern

    def merged_into(self, ids: Iterable[str]) -> list[str]:
        return self._db.column(
            f"SELECT id FROM bank_patterns WHERE merged_into {IN_LIST}", (sql_list(ids),)
        )

    def tasks_in_use(self, tasks: Iterable[str]) -> list[str]:
        # The index holds only the start of a task, which may be long.
        sql = (
            "SELECT 1 FROM bank_patterns "
            "WHERE substr(task, 1, 48) = substr(?, 1, 48) AND task = ? LIMIT 1"
        )
        return [task for task in tasks if self._db.value(sql, (task, task))]

    def last_words_key(self) -> int:
        return self._db.value("SELECT max(words_key) FROM bank_patterns") or 0

    def words_keys(self, ids: Iterable[str]) -> list[Row]:
        """The key and strategy of those that are in the keyword index."""
        return [row for row in self._among("words_key, strategy", ids) if row[0]]

    def all_words_keys(self) -> list[int]:
        return self._db.column("SELECT words_key FROM bank_patterns WHERE words_key > 0 ORDER BY 1")

    def clear_words_keys(self) -> None:
        self._db.execute("UPDATE bank_patterns SET words_key = NULL")

    def without_words_key(self, limit: int) -> dict[str, str]:
        sql = "SELECT id, strategy FROM bank_patterns WHERE words_key IS NULL LIMIT ?"
        return dict(self._db.rows(sql, (limit,)))

    def active_under(self, words_keys: Iterable[int]) -> list[str]:
        return self._db.column(
            f"SELECT id FROM bank_patterns WHERE words_key {IN_LIST} AND retired_at IS NULL "
            "ORDER BY words_key DESC",
            (sql_list(words_keys),),
        )

    def mentioning_without_key(self, words: Sequence[str], limit: int) -> list[str]:
        return self._db.column(
            "SELECT id FROM bank_patterns WHERE words_key IS NULL AND retired_at IS NULL "
            f"{'AND lower(strategy) LIKE ? ' * len(words)} LIMIT ?",
            (*(f"%{word}%" for word in words), limit),
        )

    def counts(self) -> tuple[int, int]:
        """Active and retired patterns."""
        every, retired = self._db.rows(
            "SELECT (SELECT count(*) FROM bank_patterns), "
            "(SELECT count(*) FROM bank_patterns WHERE retired_at IS NOT NULL)"
        )[0]
        return every - retired, retired

    def census(self) -> list[Row]:
        return self._db.rows(
            f"SELECT category, usage_count, {_STANDING} FROM bank_patterns WHERE retired_at IS NULL"
        )

    def standings(self) -> list[Row]:
        """Of the active patterns that have outcomes."""
        return self._db.rows(
            f"SELECT id, {_STANDING} FROM bank_patterns "
            "WHERE retired_at IS NULL AND recent_rate IS NOT NULL"
        )

    def _among(self, columns: str, ids: Iterable[str]) -> list[Row]:
        return self._db.rows(
            f"SELECT {columns} FROM bank_patterns WHERE id {IN_LIST}", (sql_list(ids),)
        )


class RecallTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, id: str, task: Task, shown: dict[str, float], now: float) -> None:
        position = (self._db.value("SELECT max(position) FROM bank_recalls") or 0) + 1
        self._db.execute(
            "INSERT INTO bank_recalls (id, position, at, task_key, model, vector, task, shown) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (id, position, now, *task, to_json(shown, "shares")),
        )
        if position > KEPT_RECALLS:
            self.trim()

    def trim(self) -> None:
        self._db.execute(
            "DELETE FROM bank_recalls "
            "WHERE position <= (SELECT max(position) FROM bank_recalls) - ?",
            (KEPT_RECALLS,),
        )

    def get(self, id: str) -> Logged | None:
        row = self._db.row(
            "SELECT task_key, model, vector, task, shown, reward, credited FROM bank_recalls "
            "WHERE id = ?",
            (id,),
        )
        if row is None:
            return None
        return Logged(Task(*row[:4]), from_json(row[4]), row[5], from_json(row[6] or "{}"))

    def answer(self, id: str, reward: float, credited: dict[str, float]) -> None:
        self._db.execute(
            "UPDATE bank_recalls SET reward = ?, credited = ?, vector = NULL WHERE id = ?",
            (reward, to_json(credited, "shares"), id),
        )

    def drop_tasks(self, keys: Iterable[int]) -> None:
        """The recalls stay open to feedback, which then counts on each pattern's own task."""
        self._db.execute(
            "UPDATE bank_recalls SET task_key = 0, task = NULL, model = NULL, vector = NULL "
            f"WHERE task_key {IN_LIST}",
            (sql_list(keys),),
        )

    def counts(self) -> tuple[int, int]:
        """Recalls, and those with feedback."""
        every, answered = self._db.rows("SELECT count(*), count(reward) FROM bank_recalls")[0]
        return every, answered

    def rewards(self, limit: int) -> list[Row]:
        return self._db.rows(
            "SELECT at, reward FROM bank_recalls WHERE reward IS NOT NULL "
            "ORDER BY position DESC LIMIT ?",
            (limit,),
        )[::-1]

    def successes(self) -> list[dict[str, float]]:
        """The shares of credit for each recall that ended well."""
        rows = self._db.column("SELECT credited FROM bank_recalls WHERE reward >= 0.5")
        return [from_json(credited) for credited in rows]
