"""Both servers on this machine, for a trial, a rehearsal or the demo."""
