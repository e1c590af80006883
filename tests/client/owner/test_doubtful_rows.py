"""Rows that are not records stop an upload until the owner settles them, and records never do."""

import csv
import hashlib
import io
import random
from itertools import accumulate

import pandas as pd
import pytest

import crypte
from crypte.owner.batches import RowMarks
from crypte.owner.drafting import draft_schema
from crypte.owner.options import ReadOptions
from crypte.owner.readers.grids import Grid, find_header
from tests.client.owner.reading import faults, read

PAY = {"pay": {"bounds": [-(10**9), 10**9], "step": "0.01", "missing": []}}
STAFF = "".join(f"P{n},{1000 + n * n * 37}\n" for n in range(30))
STAFF_PAY = sum(1000 + n * n * 37 for n in range(30))

# A row that starts with ! is no record.
TABLES = {
    "shares": "name,pay,share\nA,100,33%\nB,200,67%\n!Total,300,100%",
    "a longer label": "name,job,pay\nA,x,100\nB,y,200\n!Total payroll,,300",
    "no label": "name,job,pay\nA,x,100\nB,y,200\n!,,300",
    "an unknown word": "name,pay\nA,100\nB,200\n!Kokku,300",
    "subtotals": "name,pay\nA,100\n!Subtotal,100\nB,200\n!Subtotal,200\nC,50",
    "unknown subtotals": "name,pay\nA,100\n!Delsumma,100\nB,200\n!Delsumma,200\nC,50",
    "unknown subtotals of two": "name,pay\nA,1\nB,4\n!Vahesumma,5\nC,2\nD,7\n!Vahesumma,9\nE,3",
    "a mean with no label": "name,job,pay\nA,x,100\nB,y,200\n!,,150",
    "nested": "team,name,pay\nx,A,10\nx,B,25\n!x,,35\ny,C,7\ny,D,11\n!y,,18\n!,,53",
    "nested words": "name,pay\nA,1\nB,2\n!Summe Ost,3\nC,4\nD,4\n!Summe West,8\n!Gesamt,11",
    "on top": f"name,pay\n!Kokku,{STAFF_PAY}\n{STAFF}",
    "subtotals on top": "team,name,pay\n!x,,35\nx,A,10\nx,B,25\n!y,,18\ny,C,7\ny,D,11",
    "sum and mean": f"name,pay\n{STAFF}!Kokku,{STAFF_PAY}\n!Keskmine,{STAFF_PAY / 30:.2f}",
    "average": "name,pay\nA,100\nB,200\nC,700\n!Average,333.33",
    "rounded": "name,pay\nA,100.40\nB,200.40\nC,300.40\n!,601",
    "currency": 'name,pay\nA,"1.000,50 €"\nB,"2.000,25 €"\n!Kokku,"3.000,75 €"',
    "an unread column": "name,hours,pay\nA,38,5\nB,41,6\n!Kokku,79,",
    "out of date": "name,pay\nA,100\nB,200\n!Total,250",
    "a short total": "name,job,pay\nA,x,100\nB,y,200\n!Total,300",
    "a note": "name,pay\nA,100\nB,200\n\n!Source: HR system",
    "padded notes": "name,pay\nA,100\nB,200\n,\n!Vertraulich,\n!Stand Mai,",
    "a footnote": "name,pay\nA,100\nB,200\n!* before tax,",
    "a total and a note": "name,pay\nA,100\nB,200\n!Kokku,300\n\n!Allikas,",
    "headings": "name,job,age,pay\n!Sales,,,\nA,x,30,1\nB,y,41,5\n!Care,,,\nC,x,52,9",
    "units": "name,pay\n!,EUR\nA,100\nB,250",
    "Qualtrics": 'id,pay,Q2\n!Response ID,Your pay?,Why?\n!{"a":"id"},{"a":"Q1"},{"a":"Q2"}\n'
    "R_1,100,x\nR_2,250,y\nR_3,70,x",
    "respelled header": "full_name,pay\nA,100\nB,250\n!Full Name,Pay (EUR)\nC,70",
    "translated header": "id,age,pay\n1,30,100\n2,41,250\n!Nr,Alter,Lohn\n7,52,70",
}


def doubted(source, columns=PAY, **options):
    report = crypte.check(source, {"columns": columns}, **options)
    return [cell.row for cell in report.bad_cells if "--doubtful-rows" in cell.problem]


@pytest.mark.parametrize("table", TABLES)
def test_rows_that_are_no_records_stop_the_upload_until_skipped(saved, table):
    lines = TABLES[table].splitlines()
    marked = [number for number, line in enumerate(lines, 1) if line.startswith("!")]
    clean = saved("\n".join(line for line in lines if not line.startswith("!")), "clean.csv")
    path = saved(TABLES[table].replace("!", ""))
    assert doubted(path) == marked
    assert read(path, PAY, doubtful_rows="skip") == read(clean, PAY)
    assert read(path, PAY, skip_rows=marked) == read(clean, PAY)


def test_row_numbers_come_before_the_choice_for_all(saved):
    path = saved(TABLES["subtotals"].replace("!", ""))
    assert len(read(path, PAY, doubtful_rows="keep")) == 5
    assert read(path, PAY, doubtful_rows="skip", keep_rows=[3], skip_rows=[2]) == [
        (100,),
        (200,),
        (50,),
    ]
    with pytest.raises(crypte.InvalidInput, match="both skipped and kept"):
        read(path, PAY, skip_rows=[3], keep_rows=[3])


def test_a_record_that_was_cut_off_is_skipped_only_by_its_number(saved):
    path = saved("name,job,pay\nA,x,100\nB,y\n")
    assert "--skip-row 3" in faults(path, PAY, doubtful_rows="skip")[0]
    assert read(path, PAY, skip_rows=[3]) == [(100,)]


def test_a_surveys_second_header_is_no_value_of_a_draft(saved):
    rows = "".join(f"{n},{'AB'[n % 2]},{'CDE'[n % 3]}\n" for n in range(100, 130))
    schema, _ = draft_schema(saved("who,first,second\n,Response,Response\n" + rows))
    assert list(schema.columns["first"].labels) == ["A", "B"]


@pytest.mark.parametrize("rows", [4095, 4096, 10_000])
@pytest.mark.parametrize("on_top", [False, True])
def test_the_total_of_a_long_table(saved, rows, on_top):
    lines = [f"P{n},{n % 977}" for n in range(rows)]
    lines.insert(0 if on_top else rows, f"Kokku,{sum(n % 977 for n in range(rows))}")
    assert doubted(saved("\n".join(["name,pay", *lines]))) == [2 if on_top else rows + 2]


def test_subtotals_across_batches(saved):
    rng, lines = random.Random(0), ["name,pay"]
    for _ in range(90):
        pays = rng.choices(range(1000, 9000), k=99)
        lines += [*(f"P{pay},{pay}" for pay in pays), f",{sum(pays)}"]
    assert doubted(saved("\n".join(lines))) == list(range(101, 9002, 100))


def test_frames_and_dicts():
    frame = pd.DataFrame({"name": ["A", "B", "C"], "pay": [100, 250, 70]})
    margins = frame.pivot_table("pay", "name", aggfunc="sum", margins=True)
    dicts = list(csv.DictReader(io.StringIO(TABLES["shares"].replace("!", ""))))
    assert doubted(margins) == [4]
    assert doubted(frame.pivot_table("pay", "name", margins=True)) == [4]
    assert read(margins, PAY, doubtful_rows="skip") == [(100,), (250,), (70,)]
    assert doubted(iter(dicts)) == [3]


@pytest.mark.parametrize(
    ("options", "kept", "asked"),
    [
        ({}, [2, 4], [3, 5]),
        ({"doubtful_rows": "skip"}, [2, 4], [3]),
        ({"hidden_rows": "skip"}, [2, 4], [5]),
        ({"hidden_rows": "keep", "doubtful_rows": "skip"}, [2, 3, 4], []),
        ({"keep_rows": [3, 5]}, [2, 3, 4, 5], []),
    ],
)
def test_hidden_rows_and_formulas(options, kept, asked):
    rows = [["name", "pay"], ["A", 100], ["B", 250], ["C", 70], ["D", 170]]
    wanted, options = {"pay": ["pay"]}, ReadOptions.given(options)
    marks = RowMarks(hidden=frozenset([3]), adding_up=frozenset([5]))
    header = find_header(rows, wanted, options)
    grid = Grid(iter(rows), header, wanted, hashlib.sha256(), False, marks=marks, options=options)
    batches = list(grid.batches(lambda: 0))
    assert [number for batch in batches for number in batch.numbers] == kept
    assert [cell.row for batch in batches for cell in batch.bad_rows] == asked


def random_table(rng):
    size = rng.choice([20, 21, 25, 30, 60])

    def draw(values):
        return rng.choices(values, k=size)

    kinds = [
        lambda: draw(range(1, 6)),
        lambda: draw(range(11)),
        lambda: draw([0, 1]),
        lambda: draw([0, 0, 0, 0, 1, 2, 50]),
        lambda: draw([0]),
        lambda: draw([2024]),
        lambda: draw(range(18, 70)),
        lambda: draw(range(20_000, 90_000, 5000)),
        lambda: list(range(1, size + 1)),
        lambda: list(accumulate(draw(range(-50, 100)))),
        lambda: [int(rng.lognormvariate(1, 1.2)) for _ in range(size)],
        lambda: [round(rng.lognormvariate(7, 1), 2) for _ in range(size)],
        lambda: draw(["Poor", "Average", "Good"]),
        lambda: draw(["Total hip replacement", "Cast", "None of these", "All of these"]),
        lambda: [f"Person {n}" for n in range(size)],
        lambda: [f"2024-03-{day:02}" for day in draw(range(1, 29))],
    ]
    columns = []
    for kind in rng.choices(kinds, k=rng.randint(2, 7)):
        nulls = rng.choice([0, 0, 0.03, 0.2])
        columns.append(["" if rng.random() < nulls else str(cell) for cell in kind()])
    return [[f"c{n}" for n in range(len(columns))], *map(list, zip(*columns, strict=True))]


def alarms(rows):
    wanted = {"c0": ["c0"]}
    header = find_header(rows[:1], wanted, ReadOptions())
    batches = Grid(iter(rows), header, wanted, hashlib.sha256(), True).batches(lambda: 0)
    return [str(cell) for batch in batches for cell in batch.bad_rows]


def test_a_wide_survey_raises_no_alarm():
    rng = random.Random(0)
    rows = [rng.choices(["", *"1122334455"], k=120) for _ in range(300)]
    assert alarms([[f"c{n}" for n in range(120)], *rows]) == []


def test_clean_tables_raise_no_alarm():
    found = {seed: alarms(random_table(random.Random(seed))) for seed in range(1000)}
    assert {seed: cells for seed, cells in found.items() if cells} == {}


@pytest.mark.parametrize(
    "rows",
    [
        [("IT", "F", 100), ("HR", "M", 200), ("Sales", "M", 300)],
        [("IT", "F", 10), ("HR", "M", 30), (None, None, 20), ("IT", "M", 70)],
        [("IT", "F", 2), ("HR", "M", 4), ("IT", "M", 3), (None, None, 3)],
        [("IT", "F", 10), ("HR", "M", 30), ("Media", "M", 20), ("IT", "F", 70)],
        [("IT", "F", 20), ("HR", "M", 20), ("Sales", "F", 50), ("HR", "F", 50)],
    ],
)
def test_records_of_a_small_table_that_add_up_by_chance(rows):
    dicts = [dict(zip(("team", "sex", "pay"), row, strict=True)) for row in rows]
    assert read(dicts, PAY) == read(pd.DataFrame(dicts), PAY) == [(row[2],) for row in rows]


@pytest.mark.parametrize("options", [{}, {"doubtful_rows": "skip"}, {"skip_rows": [4]}])
def test_a_header_that_comes_again_in_another_order_is_never_skipped(saved, options):
    path = saved("age,pay\n30,100\n52,250\nPay,Age\n200,41\n")
    (fault,) = faults(path, PAY, **options)
    assert fault.startswith("row 4: it repeats the header in another order")
