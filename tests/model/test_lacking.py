"""Jobs that ask for what a controller lacks. The lab's has nearly everything; the model has not."""

import pytest

from model import test_engine

engines, fio = test_engine.engines, test_engine.fio


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"enable_sgl": 1}, "without SGLs"),
        ({"write_mode": "zeroes"}, "no Write Zeroes command"),
        ({"write_mode": "verify"}, "no Verify command"),
        (
            {"verify_mode": "compare", "verify": "pattern", "verify_pattern": 1},
            "no Compare command",
        ),
        ({"pi_chk": "GUARD"}, "has no protection information"),
        ({"deac": 1}, "deac needs write_mode=zeroes"),
        ({"verify_mode": "compare", "verify": "crc32c"}, "Use verify=pattern"),
    ],
)
def test_the_job_is_refused_at_the_start(fio, options, words):
    result = fio({"job": {"rw": "write", "size": "4k", **options}}, flavour="plain")
    assert result.status == 1
    assert [words in message for message in result.messages] == [True]
    assert result.stats == []
