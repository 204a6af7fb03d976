import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text, bytes or Parquet columns under `tmp_path`, and gives the file's address."""

    def write(content="", name=None):
        is_table = isinstance(content, dict | pa.Table)
        file = tmp_path / (name or ("m.parquet" if is_table else "m.csv"))
        file.parent.mkdir(parents=True, exist_ok=True)
        if is_table:
            pq.write_table(pa.table(content), file)
        else:
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(file)

    return write
