"""The test's side of faults.c, which counts the daemon's allocations and can spoil one."""
import ctypes
import mmap

from lab import BUILD

FAIL_ONE, FAIL_ALL, DIE = range(3)


class Faults(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("countdown", "trouble", "bytes", "lookups")]

    @classmethod
    def for_daemon_of(cls, lab):
        path = lab.directory / "faults"
        path.write_bytes(bytes(ctypes.sizeof(cls)))
        with path.open("r+b") as file:
            faults = cls.from_buffer(mmap.mmap(file.fileno(), 0))
        faults.environment = {"LD_PRELOAD": BUILD / "faults.so", "FAULTS": path}
        return faults

    def count(self, action):
        self.countdown = 1 << 40
        action()
        left, self.countdown = self.countdown, 0
        return (1 << 40) - left

    def strike(self, trouble, countdown, action):
        self.trouble, self.countdown = trouble, countdown
        result = action()
        self.countdown = 0
        return result
