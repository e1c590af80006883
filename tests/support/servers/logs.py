def last_errors(log):
    """The last few, with the end of each traceback."""
    lines = log.read_text(errors="replace").splitlines()
    errors = [line for line in lines if '"level": "ERROR"' in line]
    return "\n".join(line[-2000:].replace("\\n", "\n") for line in errors[-3:])
