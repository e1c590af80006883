"""The `crypte` command. Its modules import the SDK lazily, so that `--help` is quick."""

import sys

from crypte.answers.text_tables import printable
from crypte.cli import access, asking, auditing, datasets, jobs, models, owning, serving
from crypte.cli.common import new_app, options
from crypte_common.errors import CrypteError

app = new_app("Private answers from encrypted records. Set CRYPTE_PROFILE to reach the servers.")
app.callback()(options)
app.command()(serving.demo)
app.command()(serving.up)
app.add_typer(datasets.dataset, name="dataset")
app.command()(owning.schema)
app.command()(owning.terms)
app.command()(owning.upload)
app.command()(owning.lost)
app.command()(asking.query)
app.command()(asking.explain)
app.command()(asking.release)
app.add_typer(models.model, name="model")
app.command()(asking.answers)
app.command()(asking.budget)
app.command()(jobs.jobs)
app.command()(jobs.cancel)
app.command()(auditing.ledger)
app.add_typer(access.token, name="token")
app.command()(access.trust)


def main() -> None:
    try:
        app(prog_name="crypte")
    except CrypteError as error:
        sys.exit("Error: " + "\n".join(map(printable, str(error).splitlines())))
