from collections.abc import Mapping, Sequence

from hardwon.parts import Context, Part


class CodeGraph(Part):
    def __init__(self, context: Context) -> None:
        self._context = context

    def attach_coverage(
        self,
        files: Mapping[str, Mapping[int, int]],
        tests: Mapping[str, Mapping[str, Sequence[int]]] | None = None,
    ) -> int:
        """Gives the number of indexed functions that the report measured."""
        return 0
