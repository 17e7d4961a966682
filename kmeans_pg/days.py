"""Daily records as arrays: a row for each station, element and year. sql/ has the same numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Days = NDArray[np.int16]

ELEMENTS = (b"PRCP", b"TMAX", b"TMIN")  # In tenths of a millimetre, and of a degree Celsius.
SLOTS = 12 * 31  # Every month has room for 31 days, as in NOAA's files.

PRESUMED_ZERO = -9998  # NOAA found no entry, and presumes that no rain fell.
MISSING = -9999  # Or it failed a quality check.
UNSAID = -10_000  # The file does not speak of this day, so what is stored stands.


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


def days_in(year: NDArray[Any], month: NDArray[Any]) -> NDArray[np.int8]:
    """The lengths of months, which count from 1."""
    lengths = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], np.int8)
    is_leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    return lengths.take(month - 1, mode="clip") + (is_leap & (month == 2))
