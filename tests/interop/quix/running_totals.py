"""A Quix Streams job that writes each key's running total, exactly once.

usage: running_totals.py BOOTSTRAP NAME STATE_DIRECTORY

It reads NAME-amounts and writes NAME-totals. NAME is also its group and its transactional id.
"""

import sys


def forbid_python_networking(event, arguments):
    """Only librdkafka, which is given the cluster's addresses, has a reason to connect."""
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise SystemExit(f"the job tried {event}{arguments}")


def add_to_total(amount, state):
    total = state.get("total", 0) + amount
    state.set("total", total)
    return total


def main(bootstrap, name, state_directory):
    sys.addaudithook(forbid_python_networking)
    from quixstreams import Application  # Under the hook, like the rest of the library's work.

    application = Application(
        broker_address=bootstrap,
        consumer_group=name,
        state_dir=state_directory,
        processing_guarantee="exactly-once",
        auto_offset_reset="earliest",
        commit_interval=0.5,
        consumer_poll_timeout=0.1,
        # With these ids a successor takes over at once, without waiting for a timeout.
        consumer_extra_config={"group.instance.id": name},
        producer_extra_config={"transactional.id": name},
    )
    amounts = application.dataframe(application.topic(f"{name}-amounts"))
    amounts.apply(add_to_total, stateful=True).to_topic(application.topic(f"{name}-totals"))
    application.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
