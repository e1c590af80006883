"""The Analytics Server: it stores encrypted uploads and runs queries with the CSP."""
