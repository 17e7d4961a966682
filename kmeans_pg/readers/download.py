"""Fetch NOAA's files, with progress, time-outs and retries."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.readers.files import File

NOAA = "https://www.ncei.noaa.gov/pub/data/ghcn/daily/"
LISTS = ("ghcnd-stations.txt", "ghcnd-inventory.txt", "ghcnd-countries.txt", "ghcnd-states.txt")

TIMEOUT = 30.0  # Seconds without a byte.
PAUSES = (1.0, 3.0, 9.0)  # Seconds before each further attempt.
MAX_MEGABYTES = 500

_WORTH_RETRYING = {408, 429, 500, 502, 503, 504}
_FAULTS: dict[type[Exception], str] = {  # In our words: the library's may quote a password.
    requests.exceptions.ProxyError: "the proxy could not be reached",
    requests.exceptions.SSLError: "no trusted connection could be made (see REQUESTS_CA_BUNDLE)",
    requests.Timeout: "nothing came in time",
    requests.ConnectionError: "no connection could be made or kept",
    requests.exceptions.ChunkedEncodingError: "the download was cut off",
    ValueError: "its address or the proxy's cannot be used",
    requests.RequestException: "its answer could not be used",
}
_HINT = "Try later, set KMEANS_PG_NOAA_URL to a mirror, or fetch the file yourself and load it."


def download(names: Iterable[str], folder: Path) -> list[File]:
    """Fetch these paths from NOAA, or from the mirror that KMEANS_PG_NOAA_URL names."""
    base, files = _base(), []
    with requests.Session() as session:
        for name in names:
            files.append(File(folder / Path(name).name, name))
            _fetch(session, f"{base}/{name}", files[-1])
    return files


def records(ids: Sequence[str], folder: Path) -> Iterator[File]:
    """Fetch each station's file when it is asked for. A few listed stations have none."""
    base, absent = _base(), []
    layouts = ["all/{}.dly", "by_station/{}.csv.gz"]  # A mirror may have only one of them.
    with requests.Session() as session:
        for number, station in enumerate(ids, 1):
            for layout in layouts:
                path = layout.format(quote(station, safe=""))
                name = Path(path).name
                file = File(folder / name, f"{name} ({number:,} of {len(ids):,})")
                if _fetch(session, f"{base}/{path}", file, may_lack=True):
                    layouts.sort(key=layout.__ne__)  # The next station tries this one first.
                    yield file
                    break
            else:
                absent.append(station)
    if len(absent) == len(ids):
        raise DataError("The server has records for none of the selected stations.", _HINT)
    if absent:
        progress.warn(f"Stations with no file on the server: {len(absent):,}, such as {absent[0]}.")


def _base() -> str:
    base = (os.environ.get("KMEANS_PG_NOAA_URL") or NOAA).rstrip("/")
    with suppress(ValueError):
        if (address := urlsplit(base)).scheme in ("http", "https") and address.hostname:
            return base
    raise OptionError("KMEANS_PG_NOAA_URL is not an http:// or https:// address.")


def _fetch(session: requests.Session, url: str, file: File, may_lack: bool = False) -> bool:
    """Save the file. Returns False if the server lacks it, and may."""
    # The library's own retries end with the headers, and a long download fails after those.
    pauses = iter(PAUSES)
    while True:
        try:
            status = _attempt(session, url, file)
            if status == 200 or (may_lack and status == 404):
                return status == 200
            cause, may_pass = f"the server answered {status}", status in _WORTH_RETRYING
        except DataError:
            raise
        except tuple(_FAULTS) as error:
            cause = next(words for kind, words in _FAULTS.items() if isinstance(error, kind))
            may_pass = not isinstance(error, ValueError)
        if (pause := next(pauses, None)) is None or not may_pass:
            host = urlsplit(url).hostname  # The whole address may hold a password.
            raise DataError(f"{file.name} could not be downloaded from {host}: {cause}.", _HINT)
        progress.note(f"{file.name}: {cause}. Trying again in {pause:g} s.")
        time.sleep(pause)


def _attempt(session: requests.Session, url: str, file: File) -> int:
    """Save the answer if it is a success. Returns its status."""
    label = f"Downloading {file.name}"
    progress.step(label)
    with session.get(url, stream=True, timeout=TIMEOUT) as answer:
        if answer.status_code == 200:
            size = answer.raw.length_remaining
            with file.path.open("wb") as saved:
                for piece in answer.iter_content(1 << 18):
                    saved.write(piece)
                    if saved.tell() > MAX_MEGABYTES * 1_000_000:
                        raise DataError(f"{file.name} is over {MAX_MEGABYTES} MB.", _HINT)
                    progress.step(label, answer.raw.tell(), size)
        return answer.status_code
