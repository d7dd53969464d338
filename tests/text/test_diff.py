import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_acp.text.diff import diff_text, hunks, merge, patched
from dsh_acp.text.lines import plain, styled_like

LINES = st.lists(st.sampled_from(["a", "b", "c", "", "\u2028"]), max_size=12)


@given(LINES, LINES)
def test_hunks_turn_the_old_lines_into_the_new(old, new):
    assert patched(old, hunks(old, new)) == new


def test_scattered_changes_in_a_large_file_stay_apart():
    old = [f"line {n}" if n % 3 else "}" for n in range(60_000)]
    new = ["top", *(line + "!" if n % 10 == 1 else line for n, line in enumerate(old))]
    changes = hunks(old, new)
    assert (patched(old, changes), len(changes)) == (new, 6001)


@pytest.mark.parametrize("blocks", [300, 20_000])
def test_far_changes_in_a_repetitive_file_stay_small(blocks):
    body = ["{", "tile", "solid", "},"] * blocks
    assert hunks(["a", *body, "z"], ["A", *body, "Z"]) == [(0, 1, ["A"]), (len(body) + 1, len(body) + 2, ["Z"])]


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        ("A\nb\nc\n", "a\nB\nc\n", "A\nB\nc\n"),
        ("A\nb\nc\n", "a\nb\nc", "A\nb\nc"),
        ("a\nB\nc\n", "a\nmine\nb\nc\n", "a\nmine\nB\nc\n"),
        ("a\nB\nc\n", "a\nb mine\nc\n", None),
        ("a\nB\nc\n", "a\nc\n", None),
        ("a\nx\nb\nc\n", "a\ny\nb\nc\n", None),
        ("A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n"),
        ("X\n", "a\nmine\nb\nc\n", None),
    ],
)
def test_merge(ours, theirs, merged):
    assert merge("a\nb\nc\n", ours, theirs) == merged


def test_a_unified_diff_counts_lines_on_both_sides():
    old = "".join(f"{n}\n" for n in range(1, 21))
    new = old.replace("2\n", "two\nTWO\n", 1).replace("18\n", "")
    assert (
        diff_text(old, new) == "@@ -1,4 +1,5 @@\n 1\n-2\n+two\n+TWO\n 3\n 4\n@@ -16,5 +17,4 @@\n 16\n 17\n-18\n 19\n 20"
    )


@given(st.lists(st.sampled_from(["\n", "\r\n"]), min_size=1, max_size=8), st.booleans(), st.data())
def test_a_changed_line_leaves_every_other_byte(ends, marked, data):
    original = "\ufeff" * marked + "".join(f"<{n}>{end}" for n, end in enumerate(ends)) + "last"
    old = f"<{data.draw(st.integers(0, len(ends) - 1))}>"
    assert styled_like(original, plain(original).replace(old, "new")) == original.replace(old, "new")
