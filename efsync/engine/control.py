"""How a signal reaches a run."""

from signal import SIGHUP


class Interrupted(KeyboardInterrupt):
    pass


class Control:
    """Lets a program's signal handler stop a run in order: its workers finish, and its result is returned."""

    def __init__(self) -> None:
        self.signal = 0
        self.is_polled = False  # the run checks `signal` regularly, so it needs no exception to stop it

    def interrupt(self, number: int, frame: object = None) -> None:
        """A signal handler. A second signal raises KeyboardInterrupt at once."""
        if self.signal and number == SIGHUP:
            return  # a hang-up often comes twice, from the shell and from the kernel
        first, self.signal = not self.signal, self.signal or number
        if not (first and self.is_polled):
            raise Interrupted
