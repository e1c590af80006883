"""SPSS, Stata and SAS files, with their value labels and missing codes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crypte.owner.batches import Batch, WholeRows
from crypte.owner.options import ReadOptions
from crypte.owner.readers.headers import Wanted, locate
from crypte_common.errors import InvalidInput

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_ROWS = 2**17  # some formats are read from their start for each batch


def read_statistics(path: Path, wanted: Wanted, options: ReadOptions) -> Iterator[Batch]:
    about = _read(path, options, metadataonly=True)[1]
    names = {name: about.column_names[i] for name, i in locate(about.column_names, wanted).items()}
    labels, used, start = _labels(path, about, options), list(set(names.values())), 0
    while True:
        # The library gives None for every code that the file declares as missing.
        columns = _read(path, options, usecols=used, row_offset=start, row_limit=_ROWS)[0]
        count = len(columns[used[0]])
        batch = Batch(range(start + 1, (start := start + count) + 1), {})
        batch.done, cells = start / (about.number_rows or float("inf")), {}
        for name, header in names.items():
            cells[name] = codes = list(columns[header])
            if named := labels.get(header):
                cells[name] = [named.get(code, code) for code in codes]
                batch.labelled[name] = named, codes
        batch.cells, batch.whole = cells, WholeRows(list(cells), list(cells.values()).__getitem__)
        yield batch
        if count < _ROWS or start == about.number_rows:
            return


def statistics_names(path: Path, options: ReadOptions) -> list[object]:
    return list(_read(path, options, metadataonly=True)[1].column_names)


def _labels(path: Path, about: Any, options: ReadOptions) -> dict[str, dict[object, str]]:
    """SAS keeps its labels in a catalog beside the data."""
    sets = about.value_labels
    if path.suffix.lower() == ".sas7bdat":
        for catalog in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
            if catalog.is_file():
                sets = sets | _read(catalog, options)[1].value_labels
    return {
        column: {code: label for code, label in sets.get(name, {}).items() if label}
        for column, name in about.variable_to_label.items()
    }


def _read(path: Path, options: ReadOptions, **part: object) -> Any:
    try:
        import pyreadstat
    except ImportError:
        raise InvalidInput(
            f"{path} is an SPSS, Stata or SAS file. To read it: pip install 'crypte-dp[stats]'"
        ) from None
    read = getattr(pyreadstat, READERS.get(path.suffix.lower(), "read_sas7bcat"))
    try:
        return read(path, encoding=options.encoding, output_format="dict", **part)
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
    ) as error:
        raise InvalidInput(
            f"{path} cannot be read as an SPSS, Stata or SAS file: {error}. If its text is at "
            "fault, give its encoding (--encoding)."
        ) from None
