"""Whether an owner has agreed to a dataset's terms, and knows whose keys it encrypts to."""

import hashlib
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import httpx

from crypte.answers.text_tables import printable
from crypte.connection.modes import Async, Blocking, Mode, certificate_of
from crypte.connection.session import Number, Session
from crypte.owner.consent.agreements import Agreement, Agreements, Mark
from crypte.owner.consent.terms import Terms
from crypte_common.accounting.budget import plain
from crypte_common.errors import InvalidInput
from crypte_common.query.wording import periods_in_words
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.periods import Segment
from crypte_common.wire.transport import Endpoint

_log = logging.getLogger("crypte")

# No message shows the fingerprint: pasted back, it would confirm whoever had answered.
_ASK_THE_OPERATOR = (
    "Get the fingerprint from the CSP's own operator, who prints it with `crypte-csp fingerprint`. "
    "Never take it from whoever invited you."
)
_ACCEPTED = "Uploading accepts them. A later upload stops if they change."
_ANEW = "This is a new dataset under that name, with a fresh budget on top of the last one's."


class Offer[Mode: Blocking | Async]:
    """One reply of the CSP. Consent to it holds for its `info`, and for no later reply's."""

    def __init__(self, session: Session[Mode], reply: httpx.Response) -> None:
        self._session, self.info = session, DatasetInfo.model_validate_json(reply.content)
        self.terms = Terms.of(self.info, _address(session.csp))
        certificate = certificate_of(reply)
        self._fingerprint = hashlib.sha256(certificate).hexdigest() if certificate else None

    async def require_consent(self, segment: Segment) -> None:
        """Only the keys of `segment` count: anyone can list their own beside repeated ones."""
        if await self._is_own_csp():
            return
        memory, terms, keys = self._memory(), self.terms, segment.key_fingerprint
        confirmed = self._is_confirmed(memory, [keys])
        if obstacles := list(dict.fromkeys(self._obstacles(memory, keys, confirmed))):
            raise self._refusal(["Nothing was uploaded.", *obstacles], confirmed)
        if agreed := self._on_this_dataset(memory, [keys]):
            known = {period for each in agreed for period in each.terms.periods}
            if new := [period for period in terms.periods if period not in known]:
                opened = periods_in_words(new, terms.periods)
                _log.warning("Since you last agreed, the CSP has opened %s.\n%s", opened, terms)
            # Anyone can repeat public keys, so an address that did only that is not yet the CSP's.
            terms = terms.but(csp_url=agreed[0].terms.csp_url)
        else:
            _log.warning("\n".join(["%s", *[_ANEW] * bool(memory.earlier), _ACCEPTED]), terms)
        self._remember(memory, terms, [keys])

    def trust_own_csp(self) -> None:
        """For whoever has just created the dataset there."""
        if self._fingerprint and not self._session.csp.loopback:
            with suppress(InvalidInput):  # without a state folder, an upload asks instead
                self._certificate().set()

    def accept(self, epsilon: Number | None, delta: Number | None, fingerprint: str | None) -> None:
        memory, faults = self._memory(), []
        for name, given in (("epsilon", epsilon), ("delta", delta)):
            if given is None and name in self.terms.loose:
                faults.append(f"This {name} must be accepted by name.")
            elif given is not None and not _equals(given, self.terms.amounts[name]):
                faults.append(f"The {name} that you named is not the dataset's.")
        keys = [key for each in self.info.by_period.values() if (key := each.key_fingerprint)]
        confirmed = self._is_confirmed(memory, keys)
        if fingerprint is None:
            faults += self._unknown_csp(confirmed)
        elif self._fingerprint is None:
            faults.append("This CSP speaks plain HTTP, so it has no fingerprint to compare.")
        elif re.sub(r"[:\s]", "", fingerprint).lower() != self._fingerprint:
            faults.append(
                "That is not the fingerprint of the certificate that this CSP presented. If you "
                "copied it rightly, your profile names another server: do not upload."
            )
        if faults:
            raise self._refusal(["Nothing was accepted.", *faults], confirmed)
        if fingerprint is not None:
            self._certificate().set()
        self._remember(memory, self.terms, keys)

    def _obstacles(self, memory: Agreements, keys: str, confirmed: bool) -> Iterator[str]:
        terms = self.terms
        for path in memory.damaged:
            yield (
                f"The record of the terms that you accepted, {path}, is damaged or from a newer "
                "release, so they may have changed. Accepting them replaces it."
            )
        for earlier in memory.earlier:
            yield from terms.changes_from(earlier.terms, self.info.revisions)
            moved = earlier.terms.csp_url != terms.csp_url
            if moved and keys not in earlier.keys:
                yield f"The CSP has changed, with its keys. It was {earlier.terms.csp_url}."
        if not self._on_this_dataset(memory, [keys]):
            yield from (f"This {name} must be accepted by name." for name in terms.loose)
        yield from self._unknown_csp(confirmed)

    def _unknown_csp(self, confirmed: bool) -> list[str]:
        if confirmed or self._session.csp.loopback:
            return []
        return ["You have not confirmed that these keys are the real CSP's."]

    def _is_confirmed(self, memory: Agreements, keys: Sequence[str]) -> bool:
        """Confirmed keys outlast a certificate, but never vouch for the next, or for other keys."""
        known = _confirmed_keys(memory)
        return bool(keys and known.issuperset(keys)) or self._certificate().is_set()

    def _refusal(self, reasons: list[str], confirmed: bool) -> InvalidInput:
        named = {name: plain(value) for name, value in self.terms.loose.items()}
        if self._unknown_csp(confirmed):
            named["fingerprint"] = "FINGERPRINT"
            reasons = [*reasons, _ASK_THE_OPERATOR]
        options = "".join(f" --{name} {value}" for name, value in named.items())
        arguments = ", ".join(f'{name}="{value}"' for name, value in named.items())
        lines = [
            *map(printable, reasons),
            str(self.terms),
            "If you agree to them, run one of:",
            f"  crypte terms {self.terms.dataset} --accept{options}",
            f"  dataset.accept_terms({arguments})",
        ]
        return InvalidInput("\n".join(lines))

    async def _is_own_csp(self) -> bool:
        """An invitation could hold any text as `csp_token`, and a false CSP would vouch for it."""
        session = self._session
        if not (
            session.profile.csp_token and (session.csp.loopback or self._certificate().is_set())
        ):
            return False
        return (await session.own_token(session.csp)).role == "operator"

    def _memory(self) -> Agreements:
        terms = self.terms
        return Agreements(_address(self._session.analytics), terms.csp_url, terms.dataset)

    def _certificate(self) -> Mark:
        return Mark("certificate", self.terms.csp_url, self._fingerprint or "")

    def _on_this_dataset(self, memory: Agreements, keys: Sequence[str]) -> list[Agreement]:
        """Keys tell a dataset. A new period has new ones, and is told by the id and the address."""
        own = self.info.id, self.terms.csp_url
        return [
            each
            for each in memory.earlier
            if each.keys.keys() & keys
            or (self.terms.periods and (each.dataset_id, each.terms.csp_url) == own)
        ]

    def _remember(self, memory: Agreements, terms: Terms, keys: Sequence[str]) -> None:
        earlier = [key for each in self._on_this_dataset(memory, keys) for key in each.keys]
        confirmed = _confirmed_keys(memory).union(keys if self._certificate().is_set() else ())
        known = {key: key in confirmed for key in (*earlier, *keys)}
        memory.keep(Agreement(terms=terms, dataset_id=self.info.id, keys=known))


async def fetch_offer(session: Session[Mode], name: str) -> Offer[Mode]:
    reply = await session.reply(session.csp, "GET", f"/datasets/{name}")
    offer = Offer(session, reply)
    if offer.info.name != name:  # or the CSP could choose which agreement it is held to
        raise InvalidInput(f"Asked for {name!r}, the CSP described {offer.info.name!r}.")
    return offer


def _confirmed_keys(memory: Agreements) -> set[str]:
    return {key for each in memory.earlier for key, confirmed in each.keys.items() if confirmed}


def _address(server: Endpoint) -> str:
    """One spelling, whatever the letter case of the host, a default port or a last slash."""
    return str(httpx.URL(server.url).copy_with(userinfo=b"")).rstrip("/")


def _equals(given: Number, amount: Decimal) -> bool:
    try:
        return Decimal(str(given)) == amount
    except InvalidOperation:
        return False
