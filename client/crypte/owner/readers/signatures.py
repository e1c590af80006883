"""Names for files that are no text tables, by their first bytes."""

import re
from pathlib import Path

from crypte_common.errors import InvalidInput

WORKBOOK_STARTS = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")

_EXPORT = "Save its table as CSV, .xlsx or Parquet."
_FORMATS = {
    rb"%PDF-": ("a PDF document", _EXPORT),
    rb"\{\\rtf": ("an RTF document", _EXPORT),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|head|meta|style|table)\b": (
        "HTML or XML",
        _EXPORT,
    ),
    rb"SQLite format 3\0": ("an SQLite database", _EXPORT),
    rb"(?s).{8}DUCK.\0": ("a DuckDB database", _EXPORT),
    rb"\0\x01\0\0Standard (Jet|ACE)": ("an Access database", _EXPORT),
    rb"(?s)[\x03\x30\x83\x8b].[\x01-\x0c][\x01-\x1f].{8}\0\0": ("a dBase table", _EXPORT),
    rb"ARROW1\0|FEA1": ("an Arrow (Feather) file", _EXPORT),
    rb"Obj\x01": ("an Avro file", _EXPORT),
    rb"ORC[\0-\x08\x11]|ORC\n[\0-\x08]": ("an ORC file", _EXPORT),
    rb"\x89HDF": ("an HDF5 file", _EXPORT),
    rb"\x93NUMPY": ("a NumPy array", _EXPORT),
    rb"\x80[\x02-\x05]": ("a Python pickle", _EXPORT),
    rb"(RDX\d\n)?X\n\0\0": ("an R data file", _EXPORT),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": ("an image", _EXPORT),
    rb"PAR1\x15": ("a Parquet file", "Its name must end in .parquet."),
    rb"\$FL[23]@": ("an SPSS file", "Its name must end in .sav."),
    rb"<stata_dta>": ("a Stata file", "Its name must end in .dta."),
    rb"\xd0\xcf\x11\xe0": ("an Office file", "If it is a workbook, its name must end in .xls."),
    rb"PK\x03\x04": ("a ZIP archive or an Office file", "Only .zip, .xlsx and .ods are read."),
    rb"\x1f\x8b": ("compressed with gzip, as R's data files are", "If it is text, name it .gz."),
    rb"BZh\d1AY": ("compressed with bzip2", "If it is text, name it .bz2."),
    rb"\xfd7zXZ": ("compressed with xz", "If it is text, name it .xz."),
    rb"\x28\xb5\x2f\xfd": ("compressed with Zstandard", "Unpack it."),
    rb"7z\xbc\xaf": ("a 7-Zip archive", "Unpack it."),
    rb"Rar!\x1a": ("a RAR archive", "Unpack it."),
    rb"(?s).{257}ustar(\0|  \0)": ("a tar archive", "Unpack it."),
}


def refuse_other_formats(path: Path, start: bytes) -> None:
    for signature, (name, advice) in _FORMATS.items():
        if re.match(signature, start):
            raise InvalidInput(f"{path} is {name}. {advice}")
