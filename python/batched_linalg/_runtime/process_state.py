"""What the start of Julia changes in its host process, and how to put it back."""

import ctypes
import locale
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

# Julia sets these for its own OpenBLAS. Left in place, they would give one thread to a NumPy or
# SciPy that is loaded later, here or in a child process.
_BLAS_VARIABLES = (b"OPENBLAS_DEFAULT_NUM_THREADS", b"OPENBLAS_MAIN_FREE")


@contextmanager
def preserved(settings: Mapping[bytes, bytes]) -> Iterator[None]:
    """Restore the environment, the locale, the limit on files and the standard streams' modes.

    Meanwhile the environment holds `settings`.
    """
    import resource  # not on every platform, and importing the package must work on all

    getenv = ctypes.PyDLL(None).getenv  # `os.environ` does not see what C code sets
    getenv.restype = ctypes.c_char_p
    variables = {name: getenv(name) for name in (*_BLAS_VARIABLES, *settings)}
    locale_name = locale.setlocale(locale.LC_ALL)
    file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Julia makes pipes non-blocking, after which a long `print` fails or is cut short.
    blocking = {}
    for descriptor in range(3):
        with suppress(OSError):
            blocking[descriptor] = os.get_blocking(descriptor)
    try:
        for name, setting in settings.items():
            os.putenv(name, setting)
        yield
    finally:
        for descriptor, mode in blocking.items():
            os.set_blocking(descriptor, mode)
        resource.setrlimit(resource.RLIMIT_NOFILE, file_limit)
        locale.setlocale(locale.LC_ALL, locale_name)
        for name, value in variables.items():
            if value is None:
                os.unsetenv(name)
            else:
                os.putenv(name, value)
