"""Running a reader in a process of its own.

A damaged file can crash a library that is written in C. And GDAL's drivers and settings belong to
the whole process, so they cannot be restricted inside a user's notebook.
"""

import os
import pickle
import re
import subprocess
import sys
from collections.abc import Generator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from kmeans_pg.errors import DataError, KMeansPGError
from kmeans_pg.readers.files import File

_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"import {__name__}; {__name__}.serve()"
)
_NOT_INHERITED = re.compile(r"(GDAL(?!_DATA)|OGR|CPL|LIBKML|SPATIALITE|SHAPE)_.*|.*_PROXY", re.I)


def run(reader: str, file: File, *arguments: Any) -> Generator[Any, None, None]:
    """What the generator `module.function` of this package yields for a file."""
    environment = {
        name: value for name, value in os.environ.items() if not _NOT_INHERITED.match(name)
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _START],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pipesize=1 << 20,
        env=environment | {"OPENBLAS_NUM_THREADS": "1"},
    ) as process:
        assert process.stdin and process.stdout
        try:
            # Absolute paths, so that nothing is imported from the folder of the data.
            folders = [str(Path(folder).absolute()) for folder in sys.path]
            with suppress(OSError), process.stdin:  # If it has crashed, the read below tells.
                process.stdin.write(pickle.dumps(folders) + pickle.dumps((reader, file, arguments)))
            while (item := pickle.load(process.stdout)) is not None:
                if isinstance(item, KMeansPGError):
                    raise item
                yield item
        except (EOFError, pickle.UnpicklingError):
            raise DataError(
                f"{file.name} could not be read: the process that read it crashed.",
                "The file may be damaged, or too large for the memory.",
            ) from None
        finally:
            process.kill()


def serve() -> None:
    """The other end of `run`."""
    reader, file, arguments = pickle.load(sys.stdin.buffer)
    module, function = reader.split(".")
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # Whatever a library prints is not an answer.
        last = None
        try:
            for item in getattr(import_module(f"{__package__}.{module}"), function)(
                file, *arguments
            ):
                pickle.dump(item, answers, pickle.HIGHEST_PROTOCOL)
                answers.flush()
        except KMeansPGError as error:
            last = error
        except ImportError as error:
            last = DataError(f"{file.name} cannot be read: {error}.", "Install kmeans-pg again.")
        except BaseException as error:  # Rust's panics are not Exceptions.
            cause = str(error).partition("\n")[0].partition("; It might help")[0]
            last = file.damaged(
                "".join(filter(str.isprintable, cause[:300])) or type(error).__name__
            )
        pickle.dump(last, answers)
