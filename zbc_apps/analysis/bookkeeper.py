"""Nothing is left for this to do: the totals are stored."""


class Bookkeeper:
    def __init__(self, *_arguments: object) -> None:
        pass

    def start(self) -> None:
        pass
