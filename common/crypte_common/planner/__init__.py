"""From a logical plan and a schema to what the servers measure, and with how much noise."""
