"""The order in which a person would list a column's values."""

import re
from collections.abc import Collection

from crypte_common.schema.columns import fold

_CALENDARS = """
january february march april may june july august september october november december
januar februar märz april mai juni juli august september oktober november dezember
janvier février mars avril mai juin juillet août septembre octobre novembre décembre
enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre
janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro
januari februari maart april mei juni juli augustus september oktober november december
monday tuesday wednesday thursday friday saturday sunday
montag dienstag mittwoch donnerstag freitag samstag sonntag
lundi mardi mercredi jeudi vendredi samedi dimanche
lunes martes miércoles jueves viernes sábado domingo
lunedì martedì mercoledì giovedì venerdì sabato domenica
segunda-feira terça-feira quarta-feira quinta-feira sexta-feira sábado domingo
maandag dinsdag woensdag donderdag vrijdag zaterdag zondag
"""
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3}){1,5}|\d{1,18})")


def in_order(values: Collection[str]) -> list[str]:
    """By the calendar if nearly all are months or weekdays, else by their letters and numbers."""
    ordered = sorted(values, key=_natural)
    calendars = (_places(values, line.split()) for line in _CALENDARS.splitlines())
    places = max(calendars, key=len)
    if len(places) > 2 * (len(values) - len(places)):
        ordered.sort(key=lambda value: (value not in places, places.get(value)))
    return ordered


def _places(values: Collection[str], names: list[str]) -> dict[str, int]:
    return {
        value: place
        for value in values
        for place, name in enumerate(names)
        if len(short := fold(value).rstrip(".")) > 1 and name.startswith(short)
    }


def _natural(value: str) -> tuple[list[str | int], str]:
    parts = enumerate(_NUMBER.split(value))
    return [int(part.replace(",", "")) if index % 2 else part for index, part in parts], value
