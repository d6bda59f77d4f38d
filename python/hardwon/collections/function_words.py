"""English words that carry a sentence's grammar, and say nothing of its subject.

A large collection shows them to be common. In a small one "how do I" looks rare, and so telling.
"""

import re
from collections.abc import Sequence

_WORDS = """
    a an the this that these those some any each such there here
    i me my we us our you your he him his she her it its they them their
    am is are was were be been being do does did has have had can could shall should would
    how what when where which who whom whose why
    about as at by for from in into of on onto to with and but or so if than then
    d ll m re s ve
"""
_FUNCTION_WORDS = frozenset(_WORDS.split())
_ACRONYM = re.compile(r"\b[A-Z]{2,5}\b")


def among(phrases: Sequence[str], query: str) -> set[str]:
    """The query's phrases that are only grammar. `IT` and `WHO` are not, nor is a whole query."""
    found = {phrase for phrase in phrases if _FUNCTION_WORDS.issuperset(phrase.split())}
    if found and not query.isupper():
        found.difference_update(map(str.lower, _ACRONYM.findall(query)))
    return found if len(found) < len(phrases) else set()
