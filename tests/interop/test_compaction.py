"""Real clients read what the cleaner has rewritten."""

import pytest

from clients import CLIENTS, CODECS, batches, fetch, read, read_with, write
from cluster import Cluster, eventually

EAGER = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}


@pytest.fixture(scope="module")
def eager(tmp_path_factory):
    settings = {"log.cleaner.backoff.ms": 50}
    with Cluster(tmp_path_factory.mktemp("eager"), settings=settings) as cluster:
        yield cluster


@pytest.mark.parametrize("codec", CODECS)
def test_every_client_reads_thinned_batches_in_their_codec_between_gaps(eager, name, codec):
    eager.create_topic(name, config=EAGER)
    sent = []
    # What is left of the second write takes several blocks of each codec.
    for numbers in (range(10), range(300), range(0, 300, 3), range(0, 300, 3), [3]):
        records = [{"key": b"%d" % n, "value": b"%d" % len(sent) * 400} for n in numbers]
        settings = {"compression_type": codec, "linger_ms": 100, "enable_idempotence": not sent}
        write(eager, name, records, **settings)
        sent += records
    latest = {it["key"]: (offset, it["key"], it["value"]) for offset, it in enumerate(sent)}
    expected = sorted(latest.values())

    eventually(lambda: len(read(eager, name)) == len(expected), what="compaction")
    assert {CODECS[batch.compression_type] for batch in batches(fetch(eager, name))} == {codec}
    for client in CLIENTS:
        assert read_with(client, eager, name, len(expected)) == expected, client


def test_readers_get_past_a_log_that_is_all_gap(eager, name):
    eager.create_topic(name, config=EAGER | {"delete.retention.ms": "0"})
    write(eager, name, [{"key": b"gone", "value": value} for value in (b"1", b"2", None)])
    eventually(lambda: read(eager, name) == [], what="the tombstone going")
    assert read(eager, name, offset=1) == read_with("kcat", eager, name, 0) == []

    write(eager, name, [{"key": b"next", "value": b"3"}])
    for client in CLIENTS:
        assert read_with(client, eager, name, 1) == [(3, b"next", b"3")], client
