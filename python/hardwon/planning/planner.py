from collections.abc import Callable

from hardwon.parts import Context, Part


class Planner(Part):
    def __init__(self, context: Context, bank: Callable[[], object]) -> None:
        self._context = context
        self._bank = bank
