"""A database is a network away, so the common calls are held to a number of round trips."""

import psycopg

import actors

WARM_UP = 10
"""By this many calls the connections are open and the statements are prepared."""


def double(number):
    return 2 * number


def round_trips(proxy, call, *, afterwards=lambda: None):
    """The median, since a node's check-in or a look at its queues may fall within any one call."""
    counts = []
    for number in range(WARM_UP + 9):
        before = len(proxy.requests)
        call(number)
        counts.append(len(proxy.requests) - before)
        afterwards()
    return sorted(counts[WARM_UP:])[4]


def test_a_submit_is_one_round_trip(cluster):
    proxy = cluster.proxy()
    with actors.connect(cluster.url_via(proxy)) as client:
        assert round_trips(proxy, lambda number: client.submit(double, number)) == 1


def test_a_submit_in_the_callers_transaction_is_three_with_its_savepoint(cluster):
    proxy = cluster.proxy()
    with psycopg.connect(cluster.url_via(proxy), prepare_threshold=None) as connection:

        def begin_again():
            connection.commit()
            connection.execute("SELECT 1")

        def submit(number):
            actors.connect(connection).submit(double, number)

        assert round_trips(proxy, submit, afterwards=begin_again) == 3


def test_from_submit_to_the_result_on_one_node_is_at_most_six(cluster):
    proxy = cluster.proxy()
    node = cluster.thread("a", via=proxy, poll="1h")

    def call(number):
        assert node.submit(double, number).result() == 2 * number

    assert 3 <= round_trips(proxy, call) <= 6


async def count_up(ctx, steps):
    for number in range(steps):
        await ctx.step(double, number)


def test_a_step_is_one_round_trip_which_those_that_end_together_share(cluster):
    proxy = cluster.proxy()
    node = cluster.thread("a", via=proxy, poll="1h")

    def trips_for(flows, steps):
        before = len(proxy.requests)
        for handle in [node.submit(count_up, steps) for _ in range(flows)]:
            handle.result()
        return len(proxy.requests) - before

    trips_for(1, WARM_UP)
    assert 200 <= trips_for(1, 200) < 240
    assert trips_for(10, 200) < 1500
