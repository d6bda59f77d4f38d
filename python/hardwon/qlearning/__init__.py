from typing import Any

from hardwon.parts import Context, Part


class QLearners(Part):
    def __init__(self, context: Context, bank: Any) -> None:
        self._context = context
