from hardwon.parts import Context, Part


class Dreams(Part):
    def __init__(self, context: Context, bank: object, experiences: object, feedback: object) -> None:
        self._context = context
