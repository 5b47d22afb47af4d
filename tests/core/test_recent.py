from fixloop.recent import MOST_BYTES, remembered


def test_sources_are_forgotten_by_their_size_not_their_number():
    made = []
    recall = remembered(made.append)
    small = [str(number) for number in range(1000)]
    for source in small * 2:
        recall(source)
    assert made == small
    large = [bytes([number]) * (MOST_BYTES // 16) for number in range(17)]
    made.clear()
    for source in [*large, *large[1:], large[0], small[0]]:
        recall(source)
    assert made == [*large, large[0], small[0]]


def test_a_source_over_the_limit_is_still_made_once():
    recall, source = remembered(lambda source: object()), "x" * 2 * MOST_BYTES
    assert recall(source) is recall(source)
