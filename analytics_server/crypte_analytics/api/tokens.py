"""The AS's HTTP API for tokens."""

import asyncio

from fastapi import APIRouter

from crypte_analytics.api.datasets import Anyone
from crypte_analytics.csp import Csp
from crypte_analytics.csp.passes import Passes
from crypte_common.errors import NotFound
from crypte_common.model import DatasetName, Identifier
from crypte_common.server.api import caller
from crypte_common.wire.datasets import IssuedToken, NewToken, TokenInfo


def token_routes(passes: Passes, csp: Csp) -> APIRouter:
    router = APIRouter(prefix="/v1/tokens", tags=["tokens"])
    tokens, operators_only = passes.tokens, [caller("operator")]

    @router.get("/own")
    async def own_token(principal: Anyone) -> TokenInfo:
        """The name, role and datasets of the calling token."""
        return principal

    @router.post("", status_code=201, dependencies=operators_only)
    async def issue_token(request: NewToken) -> IssuedToken:
        """A token is for the datasets that have its names now, and for no later ones."""
        ids = {}
        for name in () if request.ahead else request.datasets or ():
            if (info := await csp.find(name)) is None:
                raise NotFound(
                    f"There is no dataset {name!r}. To issue the token before it is created, add "
                    "`--ahead`, or `ahead=True`."
                )
            ids[name] = info.id
        issued = await asyncio.to_thread(tokens.issue, request, ids)
        await passes.publish()
        return issued

    @router.get("", dependencies=operators_only)
    def list_tokens() -> list[TokenInfo]:
        return tokens.all()

    @router.put("/{token_id}/datasets/{name}", dependencies=operators_only)
    async def add_dataset(token_id: Identifier, name: DatasetName) -> TokenInfo:
        """Let a live token use the dataset that has this name now. A repeat does no harm."""
        if (info := await csp.find(name)) is None:
            raise NotFound(f"There is no dataset {name!r}.")
        widened = await asyncio.to_thread(tokens.add_dataset, token_id, name, info.id)
        await passes.publish()
        return widened

    @router.delete("/{token_id}", dependencies=operators_only)
    async def revoke_token(token_id: Identifier) -> TokenInfo:
        revoked = await asyncio.to_thread(tokens.revoke, token_id)
        await passes.publish()
        return revoked

    return router
