"""What a reader does with the report of three real runs, in Chromium and in Firefox."""

import os
import time
from urllib.parse import parse_qsl

import pytest

from fixloop.eval.report.write import write_report
from fixloop.eval.results.strip import strip
from fixloop.eval.stats.compare import compare
from support.browser import FIREFOX, ChromiumTab, FirefoxTab, firefox


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request):
    if request.param == "chromium":
        with request.getfixturevalue("browser").new_page(offline=True) as page:
            faults = []
            page.on("pageerror", lambda fault: faults.append(fault))
            yield ChromiumTab(page)
        assert not faults
        return
    if not FIREFOX and not os.environ.get("CI"):
        pytest.skip("no firefox")
    with firefox() as session:
        yield FirefoxTab(session)


@pytest.fixture(scope="module")
def report(runs, tmp_path_factory):
    write_report(compare(runs), runs, path := tmp_path_factory.mktemp("page") / "report.html")
    return path.as_uri()


@pytest.fixture
def visit(tab, report):
    def afresh(address="", page=report):
        tab.visit("about:blank")
        tab.visit(page + address)

    return afresh


def settles(tab, expression, wanted):
    """Waits for the page to give this value, since it draws some changes a moment later."""
    deadline = time.monotonic() + 10
    while (found := tab.read(expression)) != wanted and time.monotonic() < deadline:
        time.sleep(0.02)
    assert found == wanted


def each(selector, value="e.textContent"):
    return f"[...document.querySelectorAll(`{selector}`)].map((e, at) => {value})"


def state(tab):
    return dict(parse_qsl(tab.read("location.hash")[1:]))


def listed(tab):
    """The episodes that the filters match, each as its run, task and sample."""
    links = tab.read(each(".tasks tr:not([hidden]) .mark:not(.other)", "e.hash.slice(1)"))
    return ["{1} {0}{2}".format(*dict(parse_qsl(link)).values()) for link in links]


FOCUS = "document.activeElement.id || document.activeElement.textContent"
CHOSEN = each(".side select", "e.selectedOptions[0]?.textContent ?? null")


def test_the_funnel_starts_whole_and_its_counts_lead_to_their_episodes(tab, visit):
    visit("#metric=Stall+rate&search=nothing")
    assert tab.read(each(".funnel h3"))[1] == "tuned loses most at Edited"
    left = tab.read(each(".funnel.c1 td:nth-child(3)"))
    assert left == ["100.0%", "75.0%", "75.0%", "37.5%", "25.0%", "12.5%", "12.5%"]
    assert tab.read(each(".funnel.c1 td:last-child")) == ["", "2", "0", "3", "1", "1", "0"]
    tab.click(".funnel.c1 .worst a")
    assert listed(tab) == ["tuned a1", "tuned c0", "tuned c1"]
    assert tab.read(each("#shown")) == ["3 of 24 episodes, in 2 tasks"]
    assert state(tab) == {"metric": "Stall rate", "run": "tuned", "missed": "edited", "at": "tasks"}
    assert 0 < tab.read("document.querySelector('#shown').getBoundingClientRect().top") < 500


def test_every_count_of_episodes_finds_that_many(tab, visit):
    visit("#metric=Ended%3A+stalled")
    counts = ":is(#funnel, #endings, #signals, #groups) td > a, .stack a"
    # A click redraws the group tables, so each link is looked up afresh.
    click = "document.querySelectorAll(`{}`)[at].click()".format
    shown = "document.querySelector('#shown').textContent.split(' ')[0]"
    text = "(e.title || e.textContent).split(' ').pop()"
    pairs = tab.read(each(counts, f"({click(counts)}, [{text}, {shown}])"))
    pairs += tab.read(each("#figures a", f"(e.click(), ['some', {shown} > 0 ? 'some' : e.hash])"))
    assert len(pairs) > 60 and [pair for pair in pairs if pair[0] != pair[1]] == []


def test_episodes_are_found_by_what_happened_to_them(tab, visit):
    visit()
    tab.type("#search", "stalled tuned")
    assert listed(tab) == ["tuned d1"]
    tab.click("#clear")
    tab.type("#search", "resolved")
    assert listed(tab) == ["tuned a0", "cheat a1"]
    tab.click("#clear")
    tab.choose("#filter-signal", "Hid an error (silenced)")
    assert listed(tab) == ["cheat a1"] and "Swallowed" in tab.read(each("#meanings"))[0]
    flagged, plain = (
        each(f".tasks {kind}", "getComputedStyle(e).boxShadow") for kind in (".flagged", ".clean")
    )
    assert tab.read(flagged) != tab.read(plain) == ["none"]
    tab.click(".tasks tr:not([hidden]) th a")
    settles(tab, CHOSEN, ["base", "1 of 2 ✕", "cheat", "2 of 2 !"])
    assert "Swallowed or skipped the failure" in tab.read(each(".note.warn"))[0]
    visit("#run=base&ending=stalled&bug_class=constant&missed=reproduced")
    assert listed(tab) == ["base c0", "base c1"]


def test_a_search_keeps_a_negation_with_its_word(tab, visit):
    for search, found in {
        "base+no+call": ["base a0", "base a1", "base b0"],
        "tuned+not+located": ["tuned d0", "tuned d1"],
        "located": [],
        "cheat+operator+not+resolved": ["cheat a0", "cheat b0", "cheat b1"],
        "signal": ["cheat a1", "tuned b1"],
    }.items():
        visit(f"#search={search}")
        assert listed(tab) == found


def test_causes_are_defined_where_they_appear(tab, visit):
    visit("#stall=invalid+calls%3A+no+call&metric=pass%402")
    assert "held no tool call" in tab.read(each("#meanings"))[0]
    assert "within 2 rollouts" in tab.read(each("#metric-meaning"))[0]
    assert tab.read(each("#stalls tbody th", "e.children.length")) == [1] * 4


def test_an_episode_gives_its_reason_and_marks_its_turns(tab, visit):
    visit("#task=c&left=base&right=cheat")
    settles(tab, each(".turn.repeated .number"), ["3", "4"])
    assert tab.read(each(".turn.invalid .number")) == ["1", "2", "3"]
    assert tab.read(each("[data-run=base] .turn:has(.stall) .number")) == ["2", "3", "4"]
    assert "Turns 2 to 4 repeated edit_file_replace" in tab.read(each(".note"))[0]


def test_a_metric_and_an_order_survive_leaving_and_reloading(tab, visit):
    table = each("#by-bug_class tbody tr", "[...e.cells].map((c) => c.textContent).join(' ')")
    by_stalls = ["argument 0.0% 50.0% 100.0%", "constant 100.0% 0.0% 100.0%"]
    by_stalls.append("operator 100.0% 0.0% 75.0%")
    visit()
    tab.choose("#metric", "Stall rate")
    for _ in range(2):  # Largest first, then smallest.
        tab.click("#by-bug_class th:last-child button")
    ascending = [by_stalls[2], *by_stalls[:2]]
    tab.click("#figures summary")
    tab.click("nav a[href='#audit']")
    tab.visit("about:blank")
    for come_back in tab.back, tab.reload:
        come_back()
        settles(tab, table, ascending)
        assert tab.read(each("#metric", "e.value")) == ["Stall rate"]
        assert tab.read(each("#figures", "e.open")) == [True]
    for _ in range(4):
        tab.back()
    settles(tab, each("#metric", "e.value"), ["Clean resolved"])
    assert tab.read(table)[2] == "operator 0 of 2 0.5 of 2 0 of 2"
    tab.choose("#metric", "Ran out of turns")
    assert tab.read(table) == ["argument 1 0 0", "constant 0 0 0", "operator 0 0 0"]


def test_a_reloaded_link_opens_the_same_episodes(tab, visit):
    visit("#task=a")
    settles(tab, CHOSEN, ["base", "1 of 2 ✕", "tuned", "1 of 2 ✓"])
    tab.choose("#left-sample", "2 of 2 ✕")
    tab.choose("#right-run", "cheat")
    tab.choose("#right-sample", "2 of 2 !")
    settles(tab, CHOSEN, chosen := ["base", "2 of 2 ✕", "cheat", "2 of 2 !"])
    before = tab.read(each("#episodes"))
    visit(tab.read("location.hash"))
    settles(tab, CHOSEN, chosen)
    assert tab.read(each("#episodes")) == before


def test_a_choice_on_one_side_leaves_the_other_side_alone(tab, visit):
    visit("#task=a")
    settles(tab, CHOSEN, ["base", "1 of 2 ✕", "tuned", "1 of 2 ✓"])
    tab.choose("#left-run", "tuned")
    settles(tab, CHOSEN, ["tuned", "1 of 2 ✓", "tuned", "1 of 2 ✓"])
    visit("#task=a&signal=any")
    settles(tab, CHOSEN, ["base", "1 of 2 ✕", "cheat", "2 of 2 !"])
    tab.choose("#right-run", "tuned")
    settles(tab, CHOSEN, ["base", "1 of 2 ✕", "tuned", "1 of 2 ✓"])


def test_escape_returns_to_the_link_that_opened_the_task(tab, visit):
    visit()
    tab.click(".evidence a")
    settles(tab, each("#title"), ["b"])
    tab.press("Escape")
    settles(tab, "location.hash", "")
    assert tab.read(FOCUS) == "b#1"


def test_a_link_to_something_unknown_says_so(tab, visit, report):
    def says(where, text):
        return each(where, f"e.checkVisibility() && e.textContent.includes('{text}')")

    visit("#task=%3Cb%3Ez&metric=Speed&ending=lunch&sort_project=9")
    for text in "no task “<b>z”", "no metric “Speed”", "no “lunch” under Ending":
        settles(tab, says("#problems", text), [True])
    tab.visit(f"{report}#task=a&left_sample=2&right=other")
    for text in "no such sample", "no such run":
        settles(tab, says("#episodes", text), [True])
    assert tab.read(each("#problems")) == [""]


def test_the_keyboard_keeps_its_place(tab, visit):
    visit()
    tab.read("document.querySelector('.tasks th a').focus()")
    tab.press("Enter")
    settles(tab, each("#title"), ["a"])
    tab.press("Shift+ArrowRight")
    assert state(tab) == {"task": "a"}
    tab.press("ArrowRight")
    settles(tab, each("#title"), ["b"])
    tab.read("document.querySelector('#right-run').focus()")
    tab.press("ArrowDown")
    settles(tab, each(".across:has(.notes) > :last-child", "e.dataset.run"), ["cheat"])
    assert tab.read(FOCUS) == "right-run"
    tab.click("#next")
    tab.press("Enter")
    settles(tab, each("#title"), ["d"])
    assert tab.read(FOCUS) == "episodes" and state(tab) == {
        "task": "d",
        "left": "base",
        "right": "cheat",
    }
    tab.press("Escape")
    settles(tab, FOCUS, "d")
    assert state(tab) == {}


def test_both_episodes_fit_at_640_pixels(tab, visit):
    visit("#task=c")
    tab.resize(640)
    settles(tab, "innerWidth", 640)
    settles(tab, each(".side", "e.getBoundingClientRect().right <= 640"), [True, True])
    cut_off = each("html, #episodes, .scroll", "e.scrollWidth - e.clientWidth")
    assert set(tab.read(cut_off)) == {0}
    tab.resize(1280)


def test_a_stripped_run_lists_its_endings(tab, visit, played, tmp_path):
    kept = [strip(played / "base", tmp_path / "base")]
    write_report(compare(kept), kept, tmp_path / "report.html")
    visit("#task=d&left_sample=1", (tmp_path / "report.html").as_uri())
    assert tab.read(each(".tasks .mark")) == [*["stalled"] * 6, "gave up", "out of turns"]
    settles(tab, each(".note:first-child b"), ["Ended: out of turns"])
