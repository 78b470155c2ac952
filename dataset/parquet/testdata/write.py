"""Writes one made-up table with pyarrow, as CSV and in several kinds of Parquet."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

here = Path(__file__).parent
rows = range(300)
start = datetime(1969, 12, 25, tzinfo=UTC)
table = pa.table(
    {
        "id": pa.array([2**64 - 1 - i for i in rows], pa.uint64()),
        "count": pa.array([2**32 - 1 - i for i in rows], pa.uint32()),
        "small": pa.array([i % 200 - 100 for i in rows], pa.int8()),
        "half": pa.array([i / 2 for i in rows], pa.float32()),
        "real": [None if i % 7 == 0 else i / 7 for i in rows],
        "price": pa.array([Decimal(i * 37 - 999) / 100 for i in rows], pa.decimal128(9, 2)),
        "town": pa.array([["Oslo", "Ås", None][i % 3] for i in rows]).dictionary_encode(),
        "day": [date(1969, 12, 1) + timedelta(i) for i in rows],
        "at": pa.array([start + timedelta(minutes=97 * i) for i in rows], pa.timestamp("ms", "UTC")),
        "local": pa.array([start + timedelta(seconds=1.5 * i) for i in rows], pa.timestamp("ns")),
        "clock": [time(i % 24, i % 60) for i in rows],
        "y": [i % 5 == 0 for i in rows],
    }
)
csv.write_csv(table, here / "table.csv")
parquet.write_table(table, here / "default.parquet")
parquet.write_table(
    table,
    here / "groups.parquet",
    row_group_size=130,
    compression="zstd",
    data_page_version="2.0",
    data_page_size=200,
    write_batch_size=50,
    store_decimal_as_integer=True,
)
parquet.write_table(table, here / "spark.parquet", flavor="spark", compression="gzip", use_dictionary=False)
times = [datetime(2024, month, 1, 3, tzinfo=UTC) for month in (1, 7)]
york, india = (pa.array(times, pa.timestamp("us", zone)) for zone in ("America/New_York", "+05:30"))
parquet.write_table(
    pa.table({"york": york, "trip": pa.StructArray.from_arrays([india], ["end"])}), here / "zones.parquet"
)
nested = {"tags": [[1, 2], []], "home": [{"rooms": 3, "area": 1.5}, None], "__index_level_0__": [7, 9]}
parquet.write_table(pa.table(nested), here / "nested.parquet")
