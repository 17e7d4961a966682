"""Small invented station lists, in NOAA's format and as CSV."""

import csv
import io

FIELDS = ["id", "latitude", "longitude", "elevation", "state", "name", "gsn", "hcn_crn", "wmo_id"]
STATIONS = [
    ("USW00000001", 30.1831, -97.68, 146.3, "TX", 'AUSTIN, "OLD" #1; N', "GSN", "HCN", "72254"),
    ("US1TXab-_02", 29.5, -98.25, -999.9, "TX", "ESPAÑOLA 5.4 WNW", "", "CRN", "01001"),
    ("AYW00000003", -90.0, 0.0, 2835.0, "", "POLE", "GSN", "", ""),
    ("FJ000000004", -16.6833, -179.9999, -3.5, "", "A NAME OF FULLY THIRTY LETTERS", "", "", ""),
]


def noaa_list(stations=STATIONS):
    return b"".join(
        f"{id} {lat:8.4f} {lon:9.4f} {height:6.1f} {state:2} ".encode()
        + name.encode().ljust(30)
        + f" {gsn:3} {network:3} {wmo:5}\n".encode()
        for id, lat, lon, height, state, name, gsn, network, wmo in stations
    )


def as_csv(rows=STATIONS, header=FIELDS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue().encode()


def save(folder, content, name="list"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
