"""The stated limits. Each is checked on public sizes, before any work or charge."""

COLUMNS = 256
VALUES_PER_COLUMN = 4096  # with a plane for each; a longer list is stored in binary digits
CODES = 65_536  # in such a list
DAYS = 2**17  # that a column of dates may span
PLANES = 16_384  # bits of one encoded row
TOTALS_SLOTS = 131_072  # cells of all columns and views together
STEPS = 2**40  # of a wide number, from zero to either bound
ROWS = 2**40  # in one dataset
ROWS_PER_PERSON = 1000
PERIODS = 1024  # of one dataset, dropped ones too
REVISIONS = 64  # of its schema, the first too

CELLS = 65_536  # measured by one release; keeps the error of its joint noise below 2^-40
TABLES = 32
MEASURES = 256  # wanted by one release
GROUPINGS = 12
MODEL_TERMS = 16
COEFFICIENTS = 64  # of a regression
CANDIDATES = 256
CONDITIONS = 1024  # comparisons in one query
TERMS = 1024  # parts of one query's outputs
SET_CONDITIONS = 4096  # comparisons in one request; IN on a wide number takes one for each value
CONSTANTS = 2**17  # in the comparisons of one request
ANSWER_VALUES = 2**21  # rows times terms; a variance takes 8, and a quantile its bins
SEARCHED_VALUES = 2**19  # the same, of one output whose epsilon is found from an error
ANSWER_TEXT = 2**25  # characters in the keys of an answer's rows
EXPRESSION_PARTS = 1024  # of all expressions on rows in one query
EXPRESSION_WORK = 2**22  # to plan them: a value tested is 1, a call on one 4, a gate 16 to 64
NESTING = 32
GATES = 4096  # for each row of a scan; comparing a wide number takes one for each bit
PERSON_BITS = 2**16  # that linking carries for each person: about one for each group or digit
LINKED_BITS = 2**31  # that it holds at once, for all people or rows
SQL_LENGTH = 65_536
DECRYPTIONS = 8192  # ciphertexts that one query reads from the totals
SCAN_BYTES = 150 * 10**9  # between the servers, unless the operator sets another limit
CLUSTER_SCAN_BYTES = 16 * SCAN_BYTES

REQUEST_BYTES = 2**20
SCHEMA_REQUEST_BYTES = 2**22  # creating a dataset, or revising its schema
CIPHERTEXT_REQUEST_BYTES = 2**24  # an upload, a part of one, or a release from the totals

REQUESTS_PER_SECOND = 500  # of one token, unless the operator sets another rate
BURST_SECONDS = 10  # a rested token may make this many seconds' requests at once
QUERIES_PER_TOKEN = 64  # jobs at once, free ones too
QUERIES = 256  # of all tokens; past this, each may still have as many as are at work
AT_WORK_PER_TOKEN = 2  # plans, and long orders; twice as many short ones. Other jobs wait
AT_WORK = 8  # long orders of all tokens, and twice as many short ones
SHORT_TRAFFIC = 2**24  # bytes between the servers
