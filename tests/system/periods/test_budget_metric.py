"""Each open period's budget is a series of its own."""

from tests.system.operations.test_monitoring import scrape


def test_the_metric_follows_each_open_period(servers):
    schema = {"columns": {"icu": {"boolean": True}}}
    dataset = servers.client.create_dataset("gauged", schema, budget=1, period="Q1", key_bits=2048)
    dataset.upload([{"icu": True}])
    for name in ("Q2", "Q3"):
        dataset.open_period(name)
    dataset.drop_period("Q3")
    servers.client.sql("SELECT COUNT(*) FROM gauged WHERE icu", epsilon="0.25")
    for server in (servers.analytics, servers.csp):
        samples = scrape(server).items()
        own = {k[2]: v for k, v in samples if k[:2] == ("crypte_budget_remaining", "gauged")}
        assert own == {"Q1": 0.75, "Q2": 1}
