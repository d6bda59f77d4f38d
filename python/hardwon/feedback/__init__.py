from typing import Any

from hardwon.parts import Context, Part


class Feedback(Part):
    def __init__(self, context: Context, router: Any, bank: Any, code: Any) -> None:
        self._context = context

    def last_failed_run_at(self) -> float | None:
        return None
