import pyarrow as pa
import pytest

from tests.support.transforms import apply, step

KEEP = step("filter", path="keep", op="eq", value=True)


@pytest.mark.parametrize("steps", [[KEEP], [step("drop", fields=["x"]), KEEP], [step("flatten"), KEEP]])
@pytest.mark.parametrize("odd", [{}, {"odd": 1}], ids=["uniform", "varied"])
def test_a_record_that_is_dropped_gives_no_type_to_those_that_stay(steps, odd):
    batch = apply([{"keep": True, "v": None}, {"keep": False, "v": "text", **odd}], *steps)
    assert batch.table().schema == pa.schema({"keep": pa.bool_(), "v": pa.null()})


def test_a_typed_source_keeps_its_types_when_only_nulls_stay():
    batch = apply({"keep": [True, False], "v": [None, "text"]}, step("drop", fields=["x"]), KEEP)
    assert batch.table().schema.field("v").type == pa.string()
