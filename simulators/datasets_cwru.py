"""The Case Western Reserve University bearing data: what each numbered file is, and fetching it."""

import io
import re
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import urlopen

from edge_node.ingest.manifest import Row
from edge_node.machinery import HEALTHY, Bearing
from protocol.errors import InputError
from protocol.files import replace_file

PUBLISHER = "https://engineering.case.edu/sites/default/files"
_MAX_FILE_BYTES = 64 << 20
_NOMINAL_RPM = (1797.0, 1772.0, 1750.0, 1730.0)  # at 0 to 3 hp

# A fault and its size in mils, its place on the clock (if not 6), and the file at each load.
_DRIVE_END_12K = """
    inner_race_007 105 106 107 108    ball_007 118 119 120 121    outer_race_007 130 131 132 133
    inner_race_014 169 170 171 172    ball_014 185 186 187 188    outer_race_014 197 198 199 200
    inner_race_021 209 210 211 212    ball_021 222 223 224 225    outer_race_021 234 235 236 237
    inner_race_028 3001 3002 3003 3004    ball_028 3005 3006 3007 3008
    outer_race_007@3 144 145 146 147    outer_race_007@12 156 158 159 160
    outer_race_021@3 246 247 248 249    outer_race_021@12 258 259 260 261"""
_DRIVE_END_48K = """
    inner_race_007 109 110 111 112    ball_007 122 123 124 125    outer_race_007 135 136 137 138
    inner_race_014 174 175 176 177    ball_014 189 190 191 192    outer_race_014 201 202 203 204
    inner_race_021 213 214 215 217    ball_021 226 227 228 229    outer_race_021 238 239 240 241
    outer_race_007@3 148 149 150 151    outer_race_007@12 161 162 163 164
    outer_race_021@3 250 251 252 253    outer_race_021@12 262 263 264 265"""
_FAN_END_12K = """
    inner_race_007 278 279 280 281    ball_007 282 283 284 285    outer_race_007 294 295 296 297
    inner_race_014 274 275 276 277    ball_014 286 287 288 289    outer_race_014 313 - - -
    inner_race_021 270 271 272 273    ball_021 290 291 292 293    outer_race_021 315 - - -
    outer_race_007@3 298 299 300 301    outer_race_007@12 302 305 306 307
    outer_race_014@3 310 309 311 312    outer_race_021@3 - 316 317 318"""


class _Entry(NamedTuple):
    label: str
    clock: str
    load_hp: int
    rate_hz: float
    end: str


CATALOGUE = {
    int(number): _Entry(label, clock, load_hp, rate_hz, end)
    for table, rate_hz, end in (
        (f"{HEALTHY} 97 98 99 100", 48_000.0, "DE"),
        (_DRIVE_END_12K, 12_000.0, "DE"),
        (_DRIVE_END_48K, 48_000.0, "DE"),
        (_FAN_END_12K, 12_000.0, "FE"),
    )
    for label, clock, numbers in re.findall(r"([a-z]\w+)@?(\d*)((?: [\d-]+){4})", table)
    for load_hp, number in enumerate(numbers.split())
    if number != "-"
}
TEN_CLASSES = list(CATALOGUE)[:40]  # healthy, and the first nine faults above, at four loads


def cwru_rows(path: Path) -> Iterator[Row]:
    if not (name := re.fullmatch(r"(\d+)\.mat", path.name.lower())) or int(name[1]) not in CATALOGUE:
        return
    entry, variables = CATALOGUE[int(name[1])], _variables(path, str(path))
    # A file may also hold another's variables (99), or hold its own under another number (174, 3001).
    signals = [key for key in variables if key.endswith(f"_{entry.end}_time")]
    own = [key for key in signals if key.startswith(f"X{int(name[1]):03}_")] or signals
    if len(own) != 1:
        raise InputError(f"{path}: holds {len(own)} {entry.end}_time variables, so it is not as published")
    if (inside := re.match(r"X(\d+)_", own[0])) and int(inside[1]) in CATALOGUE.keys() - {int(name[1])}:
        raise InputError(f"{path}: holds {own[0]}, so it is {int(inside[1])}.mat under another name")
    stated_rpm = variables.get(own[0].partition("_")[0] + "RPM")
    yield Row(
        0,
        path,
        entry.label,
        entry.rate_hz,
        _NOMINAL_RPM[entry.load_hp] if stated_rpm is None else float(stated_rpm.item()),
        own[0],
        Bearing.parse("6205" if entry.end == "DE" else "6203"),
        specimen=entry.label if entry.end == "DE" else f"fan_end_{entry.label}",
        condition=f"{entry.load_hp}hp" + (f"_at_{entry.clock}" if entry.clock else ""),
    )


def download(number: int, folder: Path, source: str = PUBLISHER) -> None:
    """A file that is already there is kept, and one that comes damaged is not."""
    path, url = folder / f"{number}.mat", f"{source.rstrip('/')}/{number}.mat"
    if path.exists():
        return
    if not url.startswith(("https://", "http://")):
        raise InputError(f"{source!r} is not an http or https address")
    try:
        with urlopen(url, timeout=60) as response:
            data = response.read(_MAX_FILE_BYTES)
            if response.read(1) or response.length:
                raise HTTPException(f"it is cut short, or over {_MAX_FILE_BYTES >> 20} MB")
    except (OSError, HTTPException) as error:
        raise InputError(
            f"cannot download {url}: {error}. Run the command again to go on from here"
        ) from error
    _variables(io.BytesIO(data), url)
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(path, data)


def _variables(file: Path | io.BytesIO, origin: str) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        return loadmat(file)
    except Exception as error:  # a damaged file raises errors of many kinds
        raise InputError(f"{origin} is not a whole MAT file ({error})") from error
