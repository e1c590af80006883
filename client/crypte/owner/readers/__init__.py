"""Files, frames and records, as batches of cells."""
