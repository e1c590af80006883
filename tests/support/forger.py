"""An owner who builds an upload as the SDK does, with its slots, planes and ids open to change."""

import secrets

from crypte.owner.encoding import encode
from crypte.owner.options import ReadOptions
from crypte.owner.readers.sources import TableReader
from crypte_common.crypto.proofs import encrypt_with_proof
from crypte_common.crypto.provenance import Provenance, sender_tag
from crypte_common.encoding.masked_rows import RowLayout, mask
from crypte_common.wire.datasets import Part, Upload


class Forger:
    def __init__(self, servers, dataset, rows, token=None):
        self.servers, self.info, self.id = servers, dataset.info(), secrets.token_hex(8)
        self.token, self.salt = token or servers.analytics.token, secrets.token_bytes(16)
        self.name = servers.analytics.request("GET", "/v1/tokens/own", token=self.token).json()[
            "name"
        ]
        options, schema = ReadOptions(), self.info.definition
        with encode(TableReader(rows, options), schema, options, lambda _: None)[1] as encoded:
            self.slots, self.rows = encoded.totals(self.info.segment().layout), encoded.rows
            self.planes = next((planes for planes, _ in encoded.parts()), None)
            self.ids = encoded.ids
        self.columns = RowLayout(schema).columns

    def cell(self, table, index):
        return divmod(self.info.segment().layout.positions[table][index], self.slots.shape[1])

    def request(self, sealed_for=None, **changes):
        info, part, sender = self.info, None, sender_tag(self.name, self.salt)
        claimed = encrypt_with_proof(
            info.paillier_key, self.slots, Provenance(info.id, self.id, sender)
        )
        if info.definition.rows:
            label = Provenance(info.id, sealed_for or self.id, sender).part_label(0, self.rows)
            masked = mask(self.planes, self.rows, label, info.sealing_key, self.ids)
            part = Part(rows=self.rows, **masked._asdict())
        return Upload(
            salt=self.salt,
            key_fingerprint=info.key_fingerprint,
            schema_fingerprint=info.definition.fingerprint,
            rows=self.rows,
            **{"totals": claimed.totals, "proof": claimed.proof, "last_part": part} | changes,
        )

    def send(self, **changes):
        path, body = f"/v1/datasets/{self.info.name}/uploads/{self.id}", self.request(**changes)
        reply = self.servers.analytics.request(
            "PUT", path, token=self.token, content=body.model_dump_json()
        )
        assert reply.json()["check"] == "pending"
