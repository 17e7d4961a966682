"""Fetch NOAA's files, with progress, time-outs and retries."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, unquote
from urllib.request import getproxies, proxy_bypass

import urllib3

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.readers.files import File

NOAA = "https://www.ncei.noaa.gov/pub/data/ghcn/daily/"
LISTS = ("ghcnd-stations.txt", "ghcnd-inventory.txt", "ghcnd-countries.txt", "ghcnd-states.txt")

TIMEOUT = 30.0  # Seconds without a byte.
PAUSES = (1.0, 3.0, 9.0)  # Seconds before each further attempt.
MAX_MEGABYTES = 500

_WORTH_RETRYING = {408, 429, 500, 502, 503, 504}
_HINT = "Try later, set KMEANS_PG_NOAA_URL to a mirror, or fetch the file yourself and load it."


def download(names: Iterable[str], folder: Path) -> list[File]:
    """Fetch these paths from NOAA, or from the mirror that KMEANS_PG_NOAA_URL names."""
    base, files = _base(), []
    with _pool(base) as pool:
        for name in names:
            files.append(File(folder / Path(name).name, name))
            _fetch(pool, f"{base}/{name}", files[-1])
    return files


def records(ids: Sequence[str], folder: Path) -> Iterator[File]:
    """Fetch each station's .dly file when it is asked for. A few listed stations have none."""
    base, absent = _base(), []
    with _pool(base) as pool:
        for number, station in enumerate(ids, 1):
            name = f"{quote(station, safe='')}.dly"
            file = File(folder / name, f"{name} ({number:,} of {len(ids):,})")
            if _fetch(pool, f"{base}/all/{name}", file, may_lack=True):
                yield file
            else:
                absent.append(station)
    if len(absent) == len(ids):
        raise DataError("The server has records for none of the selected stations.", _HINT)
    if absent:
        progress.warn(f"Stations with no file on the server: {len(absent):,}, such as {absent[0]}.")


def _base() -> str:
    return (os.environ.get("KMEANS_PG_NOAA_URL") or NOAA).rstrip("/")


def _pool(base: str) -> urllib3.PoolManager:
    try:
        address = urllib3.util.parse_url(base)
    except urllib3.exceptions.LocationParseError:
        address = urllib3.util.Url()
    if address.scheme not in ("http", "https") or not address.host:
        raise OptionError("KMEANS_PG_NOAA_URL is not an http:// or https:// address.")
    headers = urllib3.make_headers(
        accept_encoding="gzip", user_agent="kmeans-pg", basic_auth=_login(base)
    )
    proxy = getproxies().get(address.scheme)
    if not proxy or proxy_bypass(address.host):
        return urllib3.PoolManager(headers=headers)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    login = urllib3.make_headers(proxy_basic_auth=_login(proxy))
    return urllib3.ProxyManager(proxy, headers=headers, proxy_headers=login)


def _login(url: str) -> str | None:
    return unquote(urllib3.util.parse_url(url).auth or "") or None


def _fetch(pool: urllib3.PoolManager, url: str, file: File, may_lack: bool = False) -> bool:
    """Save the file. Returns False if the server lacks it, and may."""
    # urllib3's own retries end with the headers, and a long download fails after those.
    host = urllib3.util.parse_url(url).host  # The whole address may hold a password.
    pauses = iter(PAUSES)
    while True:
        try:
            status = _attempt(pool, url, file)
            if status == 200 or (may_lack and status == 404):
                return status == 200
            cause, may_pass = f"the server answered {status}", status in _WORTH_RETRYING
        except urllib3.exceptions.HTTPError as error:
            cause, may_pass = _explain(error), True
        if (pause := next(pauses, None)) is None or not may_pass:
            raise DataError(f"{file.name} could not be downloaded from {host}: {cause}.", _HINT)
        progress.note(f"{file.name}: {cause}. Trying again in {pause:g} s.")
        time.sleep(pause)


def _attempt(pool: urllib3.PoolManager, url: str, file: File) -> int:
    """Save the answer if it is a success. Returns its status."""
    label = f"Downloading {file.name}"
    progress.step(label)
    redirects_only = urllib3.Retry(
        None, connect=0, read=0, other=0, redirect=5, respect_retry_after_header=False
    )
    with pool.request(
        "GET", url, preload_content=False, timeout=TIMEOUT, retries=redirects_only
    ) as answer:
        if answer.status == 200:
            size = answer.length_remaining
            with file.path.open("wb") as saved:
                for piece in answer.stream(1 << 18):
                    saved.write(piece)
                    if saved.tell() > MAX_MEGABYTES * 1_000_000:
                        raise DataError(f"{file.name} is over {MAX_MEGABYTES} MB.", _HINT)
                    progress.step(label, answer.tell(), size)
        return answer.status


def _explain(error: Exception) -> str:
    reason = getattr(error, "reason", None) or error
    causes = {
        urllib3.exceptions.NameResolutionError: "its name was not found",
        urllib3.exceptions.NewConnectionError: "no connection could be made",
        urllib3.exceptions.TimeoutError: f"nothing came for {TIMEOUT:g} s",
        urllib3.exceptions.ProtocolError: "the download was cut off",
    }
    return next((words for kind, words in causes.items() if isinstance(reason, kind)), str(reason))
