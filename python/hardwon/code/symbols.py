"""Finds what a dotted name means, through imports, re-exports and base classes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeAlias

from hardwon.code.facts import EVERYTHING, Binding, Definition, Facts, node_id
from hardwon.code.languages.modules import Modules

Chain: TypeAlias = tuple[str, ...]
# Imports that alias each other in a ring would lengthen a name for ever.
_LONGEST_CHAIN = 16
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


@dataclass
class Scope:
    symbols: dict[str, list[Symbol]] = field(default_factory=lambda: defaultdict(list))
    bindings: dict[str, list[tuple[str, Binding]]] = field(
        default_factory=lambda: defaultdict(list)
    )


class Symbols:
    """The names of one family of languages. Reads the facts of only those files that it needs."""

    def __init__(self, modules: Modules, facts: Callable[[str], Facts]) -> None:
        self.modules = modules
        self._facts = facts
        self._ancestries: dict[str, tuple[list[Symbol], list[str]]] = {}
        self.scope = cache(self._scope)
        self.resolve = cache(self._resolve)
        self.locate = cache(self._locate)

    def ancestry(self, cls: Symbol) -> tuple[list[Symbol], list[str]]:
        """The class with its bases in the project, and the names of its bases outside it."""
        if cls.id not in self._ancestries:
            classes, foreign, seen = [cls], [], {cls.id}
            for known in classes:
                for base in known.definition.bases:
                    meaning = self.resolve(self.modules.location(known.path), split(base))
                    found = [symbol for symbol, _ in meaning.symbols if symbol.id != known.id]
                    if not any(symbol.definition.kind == "class" for symbol in found):
                        foreign.append(base.rpartition(".")[2])
                    classes += [symbol for symbol in found if symbol.id not in seen]
                    seen.update(symbol.id for symbol in found)
            self._ancestries[cls.id] = classes, [b for b in foreign if b not in _INERT_BASES]
        return self._ancestries[cls.id]

    def member(self, cls: Symbol, name: str, *, inherited: bool = False) -> list[Symbol]:
        for ancestor in self.ancestry(cls)[0][inherited:]:
            scope = self.scope(self.modules.location(ancestor.path))
            if found := scope.symbols.get(f"{ancestor.definition.name}::{name}"):
                return found
        return []

    def methods(self, cls: Symbol) -> list[Symbol]:
        """Its own, then those it inherits."""
        return [
            method
            for ancestor in self.ancestry(cls)[0]
            for method in self.scope(self.modules.location(ancestor.path)).symbols.get(
                f"{ancestor.definition.name}::{EVERYTHING}", ()
            )
        ]

    def _locate(self, module: str, importer: str) -> list[str]:
        if not module:
            return [self.modules.location(importer)]
        return self.modules.locate(module, importer)

    def _scope(self, location: str) -> Scope:
        scope = Scope()
        for path in self.modules.files.get(location, ()):
            facts = self._facts(path)
            for definition in facts.definitions[1:]:
                symbol = Symbol(path, definition)
                scope.symbols[definition.alias or definition.name].append(symbol)
                if definition.owner:
                    scope.symbols[f"{definition.parent}::{EVERYTHING}"].append(symbol)
            for binding in facts.bindings:
                scope.bindings[binding.alias].append((path, binding))
        return scope

    def _resolve(self, location: str, chain: Chain) -> Meaning:
        meaning = Meaning()
        # The flag says that the name was written as an attribute of that module.
        pending, seen, asked = [(location, chain, False)], set(), []
        while pending:
            location, chain, qualified = pending.pop()
            if (location, chain) in seen or len(chain) > _LONGEST_CHAIN:
                continue
            seen.add((location, chain))
            if not chain:
                meaning.modules.append(location)
                pending += [(location, (name,), False) for name in self.modules.default_exports]
                continue
            name, rest, scope = chain[0], chain[1:], self.scope(location)
            symbols, bindings = scope.symbols.get(name, ()), scope.bindings.get(name, ())
            children = self.modules.children(location, name)
            meaning.symbols += [(symbol, rest) for symbol in symbols]
            pending += [(child, rest, True) for child in children]
            if not (symbols or bindings or children):
                bindings, rest = scope.bindings.get(EVERYTHING, ()), chain
                if qualified and (name == "__dict__" or not name.startswith("__")):
                    asked.append(location)
            for path, binding in bindings:
                longer = split(binding.attribute) + rest
                explicit = binding.alias != EVERYTHING and bool(binding.module)
                pending += [
                    (found, longer, explicit) for found in self.locate(binding.module, path)
                ]
        if not meaning.symbols:
            meaning.modules += asked
        return meaning


def split(dotted: str) -> Chain:
    return tuple(dotted.split(".")) if dotted else ()
