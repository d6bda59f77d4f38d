from hardwon.parts import Context, Part


class Recovery(Part):
    def __init__(self, context: Context, *parts: object) -> None:
        self._context = context
