"""The colours of charts in plots and files."""

from crypte_common.presentation.shown import Mark, Scale

SWAMPED, TEXT, FAINT = "#e0e0e0", "#1b2530", "#566372"
LINES = ("#2f76b3", "#d98324", "#2a9d78", "#b8508f", "#7a6bd0", "#8c7b5a")
HEAT = ("#f2f7fc", "#5a9bd4")  # at the two ends of the scale; dark text can be read on both


def bar(mark: Mark) -> str:
    return SWAMPED if mark.swamped else "#4a7fb0" if mark.is_total else "#82b4de"


def heat(mark: Mark, scale: Scale) -> str:
    if mark.swamped or mark.value is None:
        return SWAMPED if mark.swamped else "#ffffff"
    share, ends = scale.share(mark.value), (bytes.fromhex(end[1:]) for end in HEAT)
    return "#" + bytes(round(a + share * (b - a)) for a, b in zip(*ends, strict=True)).hex()
