"""Daily records as arrays: a row for each station, element and year. sql/ has the same numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Days = NDArray[np.int16]

MAX_TOTAL_DAYS = 365  # So a multi-day total lies in at most two years.

# The elements that are kept, with their lowest and highest possible values.
VALID_RANGES = {
    b"PRCP": (0, 20_000),  # In tenths of a millimetre.
    b"TMAX": (-1000, 1000),  # In tenths of a degree Celsius.
    b"TMIN": (-1000, 1000),
    b"MDPR": (0, 2**15 - 1),  # A multi-day total of precipitation, in tenths of a millimetre.
    b"DAPR": (1, MAX_TOTAL_DAYS),  # The number of days in that total.
}
ELEMENTS = tuple(VALID_RANGES)
DAILY_ELEMENTS = (b"PRCP", b"TMAX", b"TMIN")  # Those that have a yearly summary.
RAIN_ELEMENTS = (b"PRCP", b"MDPR", b"DAPR")

SLOTS = 12 * 31  # Every month has room for 31 days, as in NOAA's files.

PRESUMED_ZERO = -9998  # NOAA found no entry, and presumes that no rain fell.
MISSING = -9999  # Or it failed a quality check.
NOT_IN_FILE = -10_000  # The file has no entry for this day, so the stored value stays.


@dataclass(frozen=True)
class Years:
    """n rows, no two with the same station, element and year."""

    id: NDArray[np.bytes_]
    element: NDArray[np.bytes_]
    year: NDArray[np.int16]
    days: Days  # (n, SLOTS)

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: Any) -> "Years":
        return Years(self.id[rows], self.element[rows], self.year[rows], self.days[rows])
