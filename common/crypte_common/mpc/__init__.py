"""The two-party engine. Each protocol is one coroutine that both servers run over a `Channel`.

All are secure against a semi-honest peer, and none opens a value: the only thing that ever leaves
is the CSP's share of the final answer, through its release function.
"""
