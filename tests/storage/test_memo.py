from fixloop.storage.memo import MOST_BYTES, MOST_SMALL, SMALL, remembered


def test_the_least_recently_used_is_forgotten_first():
    made = []
    recall = remembered(lambda source: made.append(source[0]) or -source[0])
    sources = [bytes([key]) * (MOST_BYTES // 10) for key in range(11)]
    for source in sources[:10]:
        recall(source)
    assert recall(sources[0]) == 0
    recall(sources[10])
    assert [recall(sources[key]) for key in (0, 2, 10)] == [0, -2, -10]
    assert made == [*range(11)]
    recall(sources[1])
    assert made == [*range(11), 1]


def test_eight_large_sources_fit_at_once():
    recall = remembered(lambda source: object())
    sources = [bytes([key]) * MOST_BYTES for key in range(8)]
    assert [*map(recall, sources)] == [*map(recall, sources)]


def test_small_sources_are_forgotten_by_their_number_and_evict_no_large_one():
    made = []
    recall = remembered(made.append)
    large, small = "x" * SMALL, [str(number) for number in range(MOST_SMALL + 1)]
    for source in [large, *small, large, *small[1:], small[0]]:
        recall(source)
    assert made == [large, *small, small[0]]


def test_a_source_over_the_limit_is_still_made_once():
    recall, source = remembered(lambda source: object()), "x" * 2 * MOST_BYTES
    assert recall(source) is recall(source)
