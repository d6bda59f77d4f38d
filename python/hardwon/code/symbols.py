"""Finds what a dotted name means, through imports, re-exports and base classes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeAlias

from hardwon.code.facts import EVERYTHING, Binding, Definition, Facts, node_id
from hardwon.code.languages.modules import Modules
from hardwon.code.lookups import Watched

Chain: TypeAlias = tuple[str, ...]
# Imports that alias each other in a ring would lengthen a name for ever.
_LONGEST_CHAIN = 16
# In Rust the path of a `*` import may itself come from one. Unchecked, those tries multiply.
_DEEPEST_WILDCARDS = 2
_INERT_BASES = frozenset({"object", "Generic", "Protocol", "ABC", "NamedTuple", "TypedDict"})


class Symbol(NamedTuple):
    path: str
    definition: Definition

    @property
    def id(self) -> str:
        return node_id(self.path, self.definition.name)


@dataclass
class Meaning:
    symbols: list[tuple[Symbol, Chain]] = field(default_factory=list)
    """Each definition that the name starts with, and the attributes that follow it."""
    modules: list[str] = field(default_factory=list)
    """Modules that are used as a value, or asked for a name that they do not seem to have."""


class Scope(NamedTuple):
    symbols: Watched[list[Symbol]]
    bindings: Watched[list[tuple[str, Binding]]]


class _Step(NamedTuple):
    location: str
    chain: Chain
    qualified: bool = False
    """Whether the name was written as an attribute of that module."""
    wildcards: tuple[int, ...] = ()
    """For each `*` import whose path is being followed, the length of the chain after that path."""


class Symbols:
    """The names of one family of languages. Reads the facts of only those files that it needs."""

    def __init__(self, modules: Modules, facts: Callable[[str], Facts]) -> None:
        self.modules = modules
        self._facts = facts
        self._scope = cache(self._read_scope)
        self._bases = modules.lookups.cache(self._find_bases)
        self.resolve = modules.lookups.cache(self._resolve)
        self.locate = modules.lookups.cache(self._locate)

    def differences(self, other: "Symbols", paths: Iterable[str]) -> Iterator[int]:
        """The marks of the lookups that differ in `other`, where only these files do."""
        if other.modules is not self.modules:
            for ours, theirs in zip(self.modules.tables, other.modules.tables, strict=True):
                yield from ours.differences(theirs)
        for location in set(map(self.modules.location, paths)):
            yield from self._surface(location).differences(other._surface(location))
            yield from self._scope(location).bindings.differences(other._scope(location).bindings)

    def ancestry(self, cls: Symbol) -> tuple[list[Symbol], list[str]]:
        """The class with its bases in the project, and the names of its bases outside it."""
        bases, foreign = self._bases(cls.path, cls.id, tuple(cls.definition.bases))
        return [cls, *bases], foreign

    def member(self, cls: Symbol, name: str, *, inherited: bool = False) -> list[Symbol]:
        for ancestor in self.ancestry(cls)[0][inherited:]:
            if found := self._inside(ancestor, name):
                return found
        return []

    def methods(self, cls: Symbol) -> list[Symbol]:
        """Its own, then those it inherits."""
        ancestors = self.ancestry(cls)[0]
        return [method for ancestor in ancestors for method in self._inside(ancestor, EVERYTHING)]

    def _inside(self, cls: Symbol, name: str) -> list[Symbol]:
        scope = self._scope(self.modules.location(cls.path))
        return scope.symbols.get(f"{cls.definition.name}::{name}", [])

    def _find_bases(
        self, path: str, id: str, bases: tuple[str, ...]
    ) -> tuple[list[Symbol], list[str]]:
        pending, seen, classes, foreign = [(path, id, bases)], {id}, [], []
        for file, child, names in pending:
            for base in names:
                meaning = self.resolve(self.modules.location(file), split(base))
                found = [symbol for symbol, _ in meaning.symbols if symbol.id != child]
                if not any(symbol.definition.kind == "class" for symbol in found):
                    foreign.append(base.rpartition(".")[2])
                new = [symbol for symbol in found if symbol.id not in seen]
                classes += new
                pending += [(s.path, s.id, tuple(s.definition.bases)) for s in new]
                seen.update(symbol.id for symbol in new)
        return classes, [base for base in foreign if base not in _INERT_BASES]

    def _locate(self, module: str, importer: str) -> list[str]:
        if not module:
            return [self.modules.location(importer)]
        return self.modules.locate(module, importer)

    def _read_scope(self, location: str) -> Scope:
        symbols, bindings = defaultdict(list), defaultdict(list)
        for path in self.modules.files.entries.get(location, ()):
            facts = self._facts(path)
            for definition in facts.definitions[1:]:
                symbol = Symbol(path, definition)
                symbols[definition.alias or definition.name].append(symbol)
                if definition.owner:
                    symbols[f"{definition.parent}::{EVERYTHING}"].append(symbol)
            for binding in facts.bindings:
                bindings[binding.alias].append((path, binding))
        # Under one name, since they are asked together.
        lookups = self.modules.lookups
        return Scope(Watched(lookups, location, symbols), Watched(lookups, location, bindings))

    def _surface(self, location: str) -> Watched[object]:
        shown = {
            name: [(symbol.path, symbol.definition.surface) for symbol in symbols]
            for name, symbols in self._scope(location).symbols.entries.items()
        }
        return Watched(self.modules.lookups, location, shown)

    def _resolve(self, location: str, chain: Chain) -> Meaning:
        meaning = Meaning()
        pending, seen, asked = [_Step(location, chain)], set(), []
        while pending:
            location, chain, qualified, wildcards = step = pending.pop()
            if step in seen or len(chain) > _LONGEST_CHAIN:
                continue
            seen.add(step)
            if not chain:
                meaning.modules.append(location)
                pending += [_Step(location, (name,)) for name in self.modules.default_exports]
                continue
            name, rest, scope = chain[0], chain[1:], self._scope(location)
            symbols, bindings = scope.symbols.get(name, []), scope.bindings.get(name, [])
            children = self.modules.children(location, name)
            wildcards = wildcards and tuple(left for left in wildcards if left < len(chain))
            meaning.symbols += [(symbol, rest) for symbol in symbols]
            pending += [_Step(child, rest, True, wildcards) for child in children]
            if not (symbols or bindings or children) and len(wildcards) < _DEEPEST_WILDCARDS:
                bindings, rest = scope.bindings.get(EVERYTHING, []), chain
                wildcards += (len(chain),)
                if qualified and (name == "__dict__" or not name.startswith("__")):
                    asked.append(location)
            for path, binding in bindings:
                longer = split(binding.attribute) + rest
                explicit = binding.alias != EVERYTHING and bool(binding.module)
                found = self.locate(binding.module, path)
                pending += [_Step(there, longer, explicit, wildcards) for there in found]
        if not meaning.symbols:
            meaning.modules += asked
        return meaning


def split(dotted: str) -> Chain:
    return tuple(dotted.split(".")) if dotted else ()
