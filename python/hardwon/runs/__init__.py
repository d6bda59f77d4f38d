from hardwon.parts import Context


class Runs:
    def __init__(self, context: Context, bank: object, experiences: object) -> None:
        self._context = context
