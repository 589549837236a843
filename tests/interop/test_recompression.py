"""A topic whose `compression.type` names a codec stores every batch in that codec."""

import pytest

from clients import (
    CODECS,
    append,
    batches,
    fetch,
    new_producer_id,
    now_ms,
    read,
    read_with,
    write,
)
from wire import MESSAGE_TOO_LARGE


def setting(codec):
    return {"compression.type": "uncompressed" if codec == "none" else codec}


@pytest.mark.parametrize("stored", CODECS)
def test_records_sent_in_any_codec_come_back_whole_in_that_of_the_topic(broker, name, stored):
    broker.create_topic(name, config=setting(stored))
    start, sent = now_ms(), []
    for codec in CODECS:
        # Together they are larger than one block of snappy or lz4.
        records = [
            {
                "key": f"{codec}-{n}".encode() if n else None,
                "value": codec.encode() * 10_000 if n != 1 else None,
                "headers": [("from", codec.encode())],
                "timestamp": start - n,
            }
            for n in range(6)
        ]
        write(broker, name, records, compression_type=codec)
        sent += records

    kept = batches(fetch(broker, name))
    assert {CODECS[batch.compression_type] for batch in kept} == {stored}
    assert all(batch.validate_crc() for batch in kept)
    received = [
        {"key": m.key(), "value": m.value(), "headers": m.headers(), "timestamp": m.timestamp()[1]}
        for m in read(broker, name)
    ]
    assert received == sent
    expected = [(offset, one["key"], one["value"]) for offset, one in enumerate(sent)]
    assert read_with("kafka-python", broker, name, len(sent)) == expected


def test_a_recompressed_batch_is_still_known_when_its_producer_repeats_it(broker, name):
    broker.create_topic(name, config=setting("zstd"))
    producer = {"producer_id": new_producer_id(broker), "epoch": 0}
    records = [(now_ms(), b"twice" * 100)] * 3
    outcomes = [append(broker, name, records, "gzip", sequence=n, **producer) for n in (0, 0, 3)]
    assert outcomes == [(0, 0), (0, 0), (0, 3)]
    assert len(read(broker, name)) == 6


def test_the_size_limit_applies_to_a_batch_as_it_would_be_stored(broker, name):
    broker.create_topic(name, config=setting("none") | {"max.message.bytes": "10000"})
    too_large = append(broker, name, [(now_ms(), bytes(20_000))], "gzip")
    assert too_large == (MESSAGE_TOO_LARGE, -1)
    assert append(broker, name, [(now_ms(), bytes(9_000))], "gzip") == (0, 0)
