"""A disk that loses unsynced writes when its power is cut. power.c notes them."""

import os
import signal
import struct
from contextlib import suppress
from pathlib import Path

from support.process import eventually, run

SECTOR = 512
_HEADER = struct.Struct("=qqq")


class Disk:
    """Holds the folder `data`, for processes that have `environment`."""

    def __init__(self, folder, data):
        self._log, library = folder / "unsynced", folder / "power.so"
        self._log.mkdir()
        source = Path(__file__).with_suffix(".c")
        run("cc", "-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror", "-o", library, source)
        self.environment = {"LD_PRELOAD": library, "POWER_DATA": f"{data.resolve()}/", "POWER_LOG": self._log}
        self.writes_undone = 0

    def break_syncing(self):
        (self._log / "broken").touch()

    def lose_unsynced(self, random=None):
        """Call it once the processes have ended. Given `random`, half of the files keep some sectors, in any order."""
        logs = sorted(self._log.glob("*.undo"))
        assert logs, "No write was noted. A static build ignores the preloaded library: use a dynamic one."
        for log in logs:
            if records := list(_records(log.read_bytes())):
                self.writes_undone += len(records)
                _undo(log.with_suffix(".file"), records, random if random and random.random() < 0.5 else None)
        for file in self._log.iterdir():
            file.unlink()


def _records(log):
    """One that is cut short is of a write that never began."""
    at = 0
    while at + _HEADER.size <= len(log):
        offset, length, size = _HEADER.unpack_from(log, at)
        at += _HEADER.size + length
        if at <= len(log):
            yield offset, log[at - length : at], size


def _undo(path, records, random):
    is_lost = {}
    with path.open("r+b") as file:
        for offset, old, _ in reversed(records):
            for sector in range(offset // SECTOR, (offset + len(old)) // SECTOR + 1):
                if is_lost.setdefault(sector, not random or random.random() < 0.5):
                    start = max(offset, sector * SECTOR)
                    file.seek(start)
                    file.write(old[start - offset : (sector + 1) * SECTOR - offset])
        if not random:
            file.truncate(records[0][2])


def halt(postgres):
    """Ends all of a server's processes as at one instant: none sees another end."""
    pid_file = postgres.data / "postmaster.pid"
    postmaster = int(pid_file.read_text().split()[0])
    os.kill(postmaster, signal.SIGSTOP)
    eventually(lambda: _assert_state(postmaster, "T"))
    family = [*map(int, Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()), postmaster]
    for number, states in ((signal.SIGSTOP, "TZ"), (signal.SIGKILL, "Z")):
        for pid in family:
            os.kill(pid, number)
        eventually(lambda states=states: [_assert_state(pid, states) for pid in family])
    # After a real power cut no process would have that id, not even a zombie.
    pid_file.unlink()


def _assert_state(pid, states):
    with suppress(FileNotFoundError, ProcessLookupError):
        assert Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] in states
