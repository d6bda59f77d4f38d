from hardwon.parts import Context, Part


class Experiences(Part):
    def __init__(self, context: Context) -> None:
        self._context = context
