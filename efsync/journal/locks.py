"""One lock file for each running job. The kernel lets go of it however its holder dies."""

import fcntl
import os
import time
from contextlib import suppress

_PATIENCE = 0.3  # `status` holds a lock for an instant to look at it


class JobLock:
    def __init__(self, state_directory: str, job: str) -> None:
        self._path = os.path.join(state_directory, "locks", job)
        self._descriptor = -1

    def acquire(self, patient: bool = True) -> bool:
        """False if another process holds it. Raises OSError if there can be no lock here."""
        os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
        deadline = time.monotonic() + _PATIENCE * patient
        while True:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(descriptor), os.stat(self._path)):
                    self._descriptor, descriptor = descriptor, -1
                    return True
            except FileNotFoundError:
                pass  # its last holder has just removed it
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.02)
            finally:
                if descriptor >= 0:
                    os.close(descriptor)

    def release(self) -> None:
        if self._descriptor >= 0:
            with suppress(OSError):
                os.unlink(self._path)
            os.close(self._descriptor)
            self._descriptor = -1

    def is_held(self) -> bool:
        try:
            with open(self._path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False
