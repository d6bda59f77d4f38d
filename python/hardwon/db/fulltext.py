"""A BM25 keyword index, on FTS5's built-in tokenizers so that stock SQLite can read the file."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardwon.db.database import Database, Row
from hardwon.db.lists import IN_LIST, sql_list

MOST_TERM_WEIGHT = 2.2
"""No term weight reaches BM25's k1 + 1, and FTS5 fixes k1 at 1.2."""
# Scripts that put no spaces between words: Thai to Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
)
# Not compiled here: that takes milliseconds, which ASCII text need not pay.
_UNSPACED_CHARACTER = f"[{_UNSPACED}]"
_UNSPACED_RUN = f"([{_UNSPACED}]+)"
_SIGNED_NAME = re.compile(r"(?<=(?<![A-Za-z])[A-Za-z])(\+\+|#)(?![A-Za-z+#])")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_SPLITS_A_WORD = re.compile(r"[!-/:-@\[-`{-~\u2010-\u2027]+")
# Erasing in place costs a page rewrite for each word; past this share, one merge is cheaper.
_SHARE_WORTH_A_MERGE = 0.005
_FEW_TEXTS = 8
_PAGES_PER_STEP = 2000
# Matching a phrase costs its length times the length of each text that has its words.
_WORDS_OF_A_PHRASE = 16


def phrases(query: str) -> list[str]:
    """What to look for, each once. `payment-service` gives itself and both of its words."""
    found: list[str] = []
    for word in normalized(query).lower().replace("\0", " ").split():
        pieces = [word] if word.isascii() else re.split(_UNSPACED_RUN, word)
        for position, piece in enumerate(pieces):
            if position % 2:
                found += [" ".join(piece[at : at + 2]) for at in range(max(1, len(piece) - 1))]
                continue
            words = [part for part in _SPLITS_A_WORD.split(piece) if _LETTER_OR_DIGIT.search(part)]
            if len(words) > 1:
                found.append(" ".join(words[:_WORDS_OF_A_PHRASE]))
                words = [part for part in words if len(part) > 1]
            found += words
    return list(dict.fromkeys(found))


class FullText:
    """The words of texts that are kept elsewhere, under integer keys."""

    def __init__(self, db: Database, number: int) -> None:
        self._db = db
        self._table = f"words_{number:d}"

    def create(self) -> None:
        self._db.execute(
            f"CREATE VIRTUAL TABLE IF NOT EXISTS {self._table} USING fts5(text, content='', "
            "tokenize=\"porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'\")"
        )
        self._set("secure-delete", 1)

    def exists(self) -> bool:
        return bool(self._db.value("SELECT 1 FROM sqlite_schema WHERE name = ?", (self._table,)))

    def drop(self) -> None:
        self._db.execute(f"DROP TABLE {self._table}")

    def add(self, texts: Sequence[Row]) -> None:
        """Takes (key, text) pairs."""
        self._db.execute_many(
            f"INSERT INTO {self._table} (rowid, text) VALUES (?, ?)",
            [(key, _segmented(text)) for key, text in texts],
        )

    def remove(self, texts: Sequence[Row], size: int) -> bool:
        """Takes the pairs as they were added, and about how many it holds. True if it merged."""
        merge = len(texts) > max(_FEW_TEXTS, size * _SHARE_WORTH_A_MERGE)
        if merge:
            self._set("secure-delete", 0)
        self._db.execute_many(
            f"INSERT INTO {self._table} ({self._table}, rowid, text) VALUES ('delete', ?, ?)",
            [(key, _segmented(text)) for key, text in sorted(texts)],
        )
        if merge:
            self.merge()
            self._set("secure-delete", 1)
        return merge

    def merge(self) -> None:
        self._db.execute(f"INSERT INTO {self._table} ({self._table}) VALUES ('optimize')")

    def merge_gradually(self) -> None:
        """`merge`, in short transactions. One segment is three times as quick to search as ten."""
        pages = -_PAGES_PER_STEP  # The sign asks for all the segments, however unlike in size.
        while True:
            with self._db.write(), self._db.native() as sqlite:
                before = sqlite.total_changes()
                self._set("merge", pages)
                if sqlite.total_changes() - before < 2:
                    return
            pages = _PAGES_PER_STEP
            self._db.give_way()

    def all_keys(self) -> list[int]:
        return self._db.column(f"SELECT rowid FROM {self._table} ORDER BY rowid")

    def keys(self, phrase: str, limit: int) -> NDArray[np.int64]:
        """The first keys, in order, of the texts that hold the phrase."""
        # One string crosses into Python much faster than a row for each key.
        listed = self._db.value(
            "SELECT group_concat(rowid) "
            f"FROM (SELECT rowid FROM {self._table}(?) ORDER BY rowid LIMIT ?)",
            (_quoted(phrase), limit),
        )
        return np.fromstring(listed or "", np.int64, sep=",")

    def holding_all(self, wanted: Sequence[str], limit: int) -> list[int]:
        """The last keys of the texts that hold every one of some phrases."""
        query = f"SELECT rowid FROM {self._table}(?) ORDER BY rowid DESC LIMIT ?"
        return self._db.column(query, (" ".join(map(_quoted, wanted)), limit))

    def term_weights(self, phrase: str, keys: Any, holders: int, size: int) -> list[float]:
        """BM25's term-frequency factor for some of the phrase's keys, which are sorted.

        FTS5's own IDF, for `holders` among `size` texts, is divided out: it is zero for any word
        in half of the texts.
        """
        idf = math.log((size - holders + 0.5) / (holders + 0.5))
        return self._db.column(
            f"SELECT bm25({self._table}) / ? FROM {self._table}(?) "
            f"WHERE +rowid {IN_LIST} ORDER BY rowid",
            (-idf if idf > 0 else -1e-6, _quoted(phrase), sql_list(keys)),
        )

    def _set(self, option: str, value: int) -> None:
        self._db.execute(
            f"INSERT INTO {self._table} ({self._table}, rank) VALUES (?, ?)", (option, value)
        )


def normalized(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("ß", "ss").replace("\N{SOFT HYPHEN}", "")
    if "++" in text or "#" in text:
        # The tokenizer drops signs, which would make one word of C, C++ and C#.
        text = _SIGNED_NAME.sub(lambda sign: "sharp " if sign[0] == "#" else "plusplus ", text)
    return text


def _segmented(text: str) -> str:
    """Each character of an unspaced script becomes a word, so that phrases find any run of them."""
    text = normalized(text)
    return text if text.isascii() else re.sub(_UNSPACED_CHARACTER, r" \g<0> ", text)


def _quoted(phrase: str) -> str:
    return '"' + phrase.replace('"', '""') + '"'
