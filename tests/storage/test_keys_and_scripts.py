from collections import Counter
from pathlib import Path

import pytest
from redis.crc import key_slot

import readnext
from readnext.storage.redis import keys, scripts


@pytest.mark.parametrize("shards", range(2, keys.PARTITIONS + 1))
def test_equal_shards_get_equal_numbers_of_partitions(shards):
    held = Counter(key_slot(names.stream.encode()) * shards // 16384 for names in keys.OF)
    assert len(held) == shards
    assert max(held.values()) - min(held.values()) <= 1


def test_every_script_in_python_is_prepared():
    for file in Path(readnext.__file__).parent.rglob("*.py"):
        for constant in file.read_text().split("\n_")[1:]:
            name, _, value = constant.partition("\n\n\n")[0].partition(" = ")
            if "redis.call('" in value:
                assert value.startswith("scripts.prepare("), (file, name)


def test_a_round_number_reaches_a_command_in_digits_on_the_versions_that_would_shorten_it(system):
    """A stand-in for those versions' `redis` shows what their commands would be given."""
    old = """local redis = {REDIS_VERSION_NUM = 0x070204, call = function(_, word)
        return type(word) == 'string' and word or 'a number' end}\n"""
    script = scripts.prepare("return {redis.call('ECHO', 1798900000000), redis.call('ECHO', -1e8)}")
    with system.stores() as stores:
        for each in script, old + script:
            assert stores.redis.eval(each, 0) == [b"1798900000000", b"-100000000"]
    assert scripts.prepare("#!lua flags=allow-oom\nreturn 1").startswith("#!lua flags=allow-oom\n--")
