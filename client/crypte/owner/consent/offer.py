"""Whether an owner has agreed to a dataset's terms, and knows whose keys it encrypts to."""

import hashlib
import logging
import re
from collections.abc import Iterator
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
from crypte_common.wire.datasets import DatasetInfo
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

    async def require_consent(self) -> None:
        if await self._is_own_csp():
            return
        memory = self._memory()
        confirmed = self._is_confirmed(memory)
        if obstacles := list(dict.fromkeys(self._obstacles(memory, confirmed))):
            raise self._refusal(["Nothing was uploaded.", *obstacles], confirmed)
        if not self._with_these_keys(memory):
            _log.warning("\n".join(["%s", *[_ANEW] * bool(memory.earlier), _ACCEPTED]), self.terms)
        # Anyone can repeat public keys, so an address that did only that is not yet the CSP's.
        terms = next((each.terms for each in self._with_these_keys(memory)), self.terms)
        memory.keep(self._agreement(terms, confirmed))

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
        confirmed = self._is_confirmed(memory)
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
        memory.keep(self._agreement(self.terms, confirmed or fingerprint is not None))

    def _obstacles(self, memory: Agreements, confirmed: bool) -> Iterator[str]:
        terms = self.terms
        for path in memory.damaged:
            yield (
                f"The record of the terms that you accepted, {path}, is damaged or from a newer "
                "release, so they may have changed. Accepting them replaces it."
            )
        for earlier in memory.earlier:
            yield from terms.changes_from(earlier.terms)
            moved = earlier.terms.csp_url != terms.csp_url
            if moved and earlier.key_fingerprint != self.info.key_fingerprint:
                yield f"The CSP has changed, with its keys. It was {earlier.terms.csp_url}."
        if not self._with_these_keys(memory):
            yield from (f"This {name} must be accepted by name." for name in terms.loose)
        yield from self._unknown_csp(confirmed)

    def _unknown_csp(self, confirmed: bool) -> list[str]:
        if confirmed or self._session.csp.loopback:
            return []
        return ["You have not confirmed that these keys are the real CSP's."]

    def _is_confirmed(self, memory: Agreements) -> bool:
        """Confirmed keys outlast a certificate, but never vouch for the next one."""
        known_keys = any(each.confirmed for each in self._with_these_keys(memory))
        return known_keys or self._certificate().is_set()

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

    def _with_these_keys(self, memory: Agreements) -> list[Agreement]:
        return [e for e in memory.earlier if e.key_fingerprint == self.info.key_fingerprint]

    def _agreement(self, terms: Terms, confirmed: bool) -> Agreement:
        keys = self.info.key_fingerprint
        return Agreement(terms=terms, key_fingerprint=keys, confirmed=confirmed)


async def fetch_offer(session: Session[Mode], name: str) -> Offer[Mode]:
    reply = await session.reply(session.csp, "GET", f"/datasets/{name}")
    offer = Offer(session, reply)
    if offer.info.name != name:  # or the CSP could choose which agreement it is held to
        raise InvalidInput(f"Asked for {name!r}, the CSP described {offer.info.name!r}.")
    return offer


def _address(server: Endpoint) -> str:
    """One spelling, whatever the letter case of the host, a default port or a last slash."""
    return str(httpx.URL(server.url).copy_with(userinfo=b"")).rstrip("/")


def _equals(given: Number, amount: Decimal) -> bool:
    try:
        return Decimal(str(given)) == amount
    except InvalidOperation:
        return False
