from hardwon.parts import Context, Part


class Router(Part):
    def __init__(self, context: Context) -> None:
        self._context = context
