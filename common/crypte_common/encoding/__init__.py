"""The two forms of an upload: masked rows and totals."""
