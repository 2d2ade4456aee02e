"""How a signal reaches a run."""


class Interrupted(KeyboardInterrupt):
    pass


class Control:
    def __init__(self) -> None:
        self.signal = 0
        self.is_polled = False  # the orchestrator is looking at `signal`, and will wind down in order

    def interrupt(self, number: int, frame: object = None) -> None:
        """A signal handler. A second signal does not wait for the winding down."""
        first, self.signal = not self.signal, self.signal or number
        if not (first and self.is_polled):
            raise Interrupted
