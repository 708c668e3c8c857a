import pytest

from hf_lengthreward.text.language.scripts import without_invisibles
from hf_lengthreward.text.markup.kinds import find_spans
from hf_lengthreward.text.segment import Segment

KEPT = [
    *("%s", "%1$s", "%-5.2f", "%(name)s", "%lld", "%@", "%1", "%%", "%PATH%", "$HOME", "${a.b}", "%{x}", "#{x}"),
    *(
        "{}",
        "{0}",
        "{name!r:>{width}}",
        "{{ user.name }}",
        "{n, number, ::percent}",
        "{% now %}",
        "{\\an8}",
        "<%= x %>",
    ),
    *(
        "https://a.org/b_(c)?d=1&e=2#f",
        "www.example.com",
        "example.org/docs",
        "first.last+tag@mail.example.org",
        "@ada",
    ),
    *(
        "C:\\Program Files (x86)\\App\\a.txt",
        "\\\\server\\share",
        "/usr/local/bin",
        "~/.bashrc",
        "../a/b",
        "src/main.py",
    ),
    *("`rm -r *`", "<code>a = 1</code>", "<!-- note -->", '<img alt="a > b"/>', "<br>", "&amp;", "&#x27;"),
    *("max_file_size", "os.path.join", "user.save()", "--dry-run", "#summer", "%name%", "[[name]]", "%*d"),
    *("docs/images/old/", "src/main/config", "Software\\House\\Door", "H<sub>2</sub>O", "10<sup>6</sup>"),
    *("%04o", "%ju", "%Lf", "%L1", "%10", "%,d", "$1", "%<name>d", "%-10s", "%#x", "%zu", "%.*f", "%<PRIu64>", "%p"),
    *("example.it", "shop.example.co.jp/a", "example.museum", "\\cite{a}", "\\ref{fig:a}", "$a_i$", "\x1b[1;31m"),
    *("👩🏽‍🚀", "🇫🇷", "1️⃣", "™"),
]


def found(text, *protect):
    return [text[span.start : span.end] for span in find_spans(text, protect=protect)]


@pytest.mark.parametrize("kept", KEPT)
def test_each_kind_is_found_whole_and_without_the_punctuation_around_it(kept):
    assert found(f"Use {kept}, or ({kept}), or {kept}.") == [kept] * 3
    assert found(f"请用{kept}。") == [kept]


@pytest.mark.parametrize(
    "prose",
    [
        "50% sure, 100%off",
        "$5 or US$ 7",
        "and/or, km/h, 1/2, a / b",
        "x < 5 and y > 3",
        "R&D; AT&T",
        "he/she/they, #1, C#, wait--no, yes -- no, file(s), a : b, _very_old_, Yes.No.Maybe",
        "$1 million, $1.50, $10, i.e. at 5 a.m. or $3 and $4",
        "20 °C, e.g. in the U.S.",
    ],
)
def test_prose_has_none(prose):
    assert found(prose) == []


def test_laravels_placeholder_is_found_at_the_start_too():
    assert found(":attribute needs (:min) of :max letters :smile:") == [":attribute", ":min", ":max"]


def test_the_callers_patterns_come_first_and_may_overlap():
    assert found("Get SKU-12 at https://a.org for %s", r"SKU-\d", r"\d+", "x*") == ["SKU-12", "https://a.org", "%s"]


@pytest.mark.parametrize("text", ["می\u200cخواهم", "क्\u200dष", "👨\u200d👩", "ภาษา\u200bไทย"])
def test_joiners_that_matter_stay(text):
    assert without_invisibles(text) == text


@pytest.mark.parametrize("invisible", "\xad\u200b\u200c\u200d\u200e\u2060\u2063\ufeff")
def test_invisible_characters_leave_a_word(invisible):
    assert without_invisibles(f"pass{invisible}word па{invisible}роль") == "password пароль"


@pytest.mark.parametrize(
    ("source", "output", "moved"),
    [
        ("%d files in %s, %.1f%% full", "In %s sind %d Dateien, %.1f%% voll", ["%d", "%s"]),
        ("%d files in %s", "%d Dateien in %s", []),
        ("%d files in %s", "Dateien in %s", ["%d"]),
        ("%1$d files in %2$s", "In %2$s sind %1$d Dateien", []),
        ("%(n)d files in %(place)s", "In %(place)s sind %(n)d Dateien", []),
    ],
)
def test_only_numbered_or_named_placeholders_may_change_places(source, output, moved):
    segment = Segment(source, tuple(find_spans(source)), True)
    assert [segment[span] for span in segment.lost(output)] == moved
