"""A message that was written must still run, whatever characters the model wrote."""

import json
import re
from pathlib import Path

import polib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from icu4py.messageformat import MessageFormat

from hf_lengthreward.errors import InputError

FILES = Path(__file__).with_name("files")
NOISE = st.lists(st.text("a '{}#%|s\"\\", max_size=4), min_size=3, max_size=3)
NUMERALS = {"1": "one", "2": "few", "20": "many", "5": "many", "21": "one", "0": "zero"}


def catalogue(flag, source):
    return f'#, {flag}\nmsgid {json.dumps(source)}\nmsgstr ""\n'


def marking_forms(text):
    """A model that shows which number it was given."""
    return re.sub(r"(?<![{\d])\d[\d.]*", lambda number: f"{number[0]} <{NUMERALS.get(number[0], 'x')}>", text)


@settings(max_examples=40)
@given(noise=NOISE)
@pytest.mark.parametrize(
    ("flag", "source", "shown"),
    [
        ("python-format", "%(a)s is 9%% of %(b)s", lambda message: message % {"a": "A", "b": "B"}),
        ("c-format", "%s and then % s", lambda message: message % ("A", "B")),
        ("python-brace-format", "{a} is {b}", lambda message: message.format(a="A", b="B")),
        ("java-format", "{0} isn''t {1}", lambda message: MessageFormat(message, "en").format({"0": "A", "1": "B"})),
    ],
    ids=["python", "c", "braces", "java"],
)
def test_the_models_characters_are_text_in_a_catalogue(through, flag, source, shown, noise):
    def model(text):
        first, second = re.findall(r"%\(\w\)s|%s|\{\w\}", text)
        return f"x{noise[0]} {first}{noise[1]}-{second}{noise[2]}x"

    (entry,) = polib.pofile(through("po", catalogue(flag, source), model)[0])
    if entry.msgstr or "%s" not in "".join(noise):
        assert shown(entry.msgstr) == f"x{noise[0]} A{noise[1]}-B{noise[2]}x"


@settings(max_examples=80)
@given(noise=NOISE)
def test_the_models_characters_are_text_in_icu(through, noise):
    def model(text):
        return f"x{noise[0]}{{0}}{noise[1]}x" if "Got" in text else f"y{noise[2]}{{1}}{noise[0]}y"

    output, _ = through("json", '["Got {n, plural, other {# cats}}"]', model)
    shown = MessageFormat(json.loads(output)[0], "en").format({"n": 7})
    assert shown == f"x{noise[0]}y{noise[2]}7{noise[0]}y{noise[1]}x"


def test_java_reads_plain_apostrophes_and_gets_double_ones(run):
    stub, output, _ = run("po", (FILES / "java.po").read_bytes(), lambda text: f"L'{text}")
    assert stub.asked[2] == "We can't open the image {0}."
    assert polib.pofile(output)[2].msgstr == "L''We can''t open the image {0}."
    choice = catalogue("java-format", "See {0,choice,0#no files|1<{0} files}")
    (entry,) = polib.pofile(run("po", choice, lambda text: f"l'{text}")[1])
    assert entry.msgstr == "l''See {0,choice,0#l’no files|1<l’{0} files}"


def test_a_message_that_would_not_run_stays_empty_with_a_comment_that_names_its_flags(through):
    output, flags = through("po", catalogue("c-format", "%s has %d"), lambda _: ("%d hat %s", ["placeholder"]))
    (entry,) = polib.pofile(output)
    assert (entry.msgstr, entry.tcomment) == ("", "hf-lengthreward flags: placeholder, failed")
    assert flags == {"msgid '%s has %d'": ["failed", "placeholder"]}


def test_each_form_of_a_catalogue_is_translated_with_a_number_of_its_own(through):
    entry = polib.pofile(through("po", (FILES / "plural.po").read_bytes(), marking_forms)[0])[3]
    assert list(entry.msgstr_plural.values()) == [
        "We sold %d <one> book.",
        "We sold %d <few> books.",
        "We sold %d <many> books.",
    ]


def test_a_form_whose_number_the_model_loses_is_translated_with_its_placeholder(through):
    output, flags = through("po", (FILES / "plural.po").read_bytes(), lambda text: re.sub(r"\d+", "some", text))
    assert (list(polib.pofile(output)[0].msgstr_plural.values()), flags) == (["%d day", "%d days", "%d days"], {})


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("ro", "one {# <one> day} few {# <few> days} other {# <many> days}"),
        ("ru", "one {# <one> day} few {# <few> days} many {# <many> days} other {# <x> days}"),
        ("ja", "other {# <few> days}"),
        (None, "one {# day} other {# days}"),
    ],
)
def test_icu_and_i18next_get_the_targets_categories(through, target, expected):
    output, _ = through("json", (FILES / "plural-icu.json").read_bytes(), marking_forms, target_lang=target)
    assert json.loads(output)["days"] == f"{{count, plural, {expected}}}"
    output, _ = through("json", (FILES / "plural-i18next.json").read_bytes(), marking_forms, target_lang=target)
    days = [(key, text) for key, text in json.loads(output).items() if key.startswith("day")]
    assert " ".join(f"{key[4:]} {{{text.replace('{{count}}', '#')}}}" for key, text in days) == expected
    assert re.fullmatch(r'\{(\n  "\w+": ".*",)+\n  "day_other": ".*"\n\}\n', output)


def test_a_form_that_serves_21_does_not_come_from_a_singular_without_its_number(through):
    source = '["{n, plural, =0 {none} one {a file} other {# files}}"]'
    output, _ = through("json", source, marking_forms, target_lang="ru")
    assert json.loads(output)[0].startswith("{n, plural, =0 {none} one {# <one> files} few")


def test_arb_gets_the_targets_locale_and_an_extension_only_its_messages_translated(through):
    output, _ = through("json", (FILES / "app_en.arb").read_bytes(), target_lang="pob")
    assert output == (FILES / "app_en.arb").read_text().replace('"en"', '"pt_BR"')
    entry = {"message": "Hi $USER$", "description": "A greeting", "placeholders": {"user": {"example": "An Ann"}}}
    output, _ = through("json", json.dumps({"hi": entry}), str.upper)
    assert json.loads(output) == {"hi": entry | {"message": "HI $USER$"}}


PLURAL = 'msgid "%d day"\nmsgid_plural "%d days"\n'


def test_peoples_forms_stay_at_their_indices(through, read):
    output, _ = through("po", PLURAL + 'msgstr[2] "%d de zile"\nmsgstr[0] "o zi"\n', target_lang="ro")
    assert polib.pofile(output)[0].msgstr_plural == {0: "o zi", 1: "%d days", 2: "%d de zile"}
    with pytest.raises(InputError, match=r"line 1: this entry has msgstr\[2\], and Plural-Forms gives only 2"):
        read("po", PLURAL + 'msgstr[0] ""\nmsgstr[2] "%d de zile"\n', target_lang="de")
    with pytest.raises(InputError, match="line 1: this entry has two plural forms with the same index"):
        read("po", PLURAL + 'msgstr[0] ""\nmsgstr[0] "o zi"\n', target_lang="de")


def test_a_control_character_is_written_as_its_escape(through):
    output, _ = through("po", 'msgid "\\033[1mGo\\033[0m\\a"\nmsgstr ""\n', lambda text: text.replace("Go", "Los"))
    assert output.endswith('msgstr "\\033[1mLos\\033[0m\\a"\n')


@pytest.mark.parametrize("target", ["de", "ja", "sl"])
def test_keys_that_only_look_like_a_plurals_all_stay(through, target):
    steps = {"step_one": "Your account", "step_two": "Pay", "step_other": "Anything else"}
    output, _ = through("json", json.dumps(steps), str.upper, target_lang=target)
    assert json.loads(output) == {key: text.upper() for key, text in steps.items()}


def test_a_form_is_removed_only_from_a_plural_that_shows_its_count(through):
    source = '{"kind_one": "A", "kind_other": "B"}'
    assert through("json", source, target_lang="ja")[0] == source


@pytest.mark.parametrize(
    ("branches", "target", "expected"),
    [
        ("zero{none} one{a cat}", "de", "zero{none} one{a cat}"),
        ("zero{none} one{a cat}", "ar", "zero{none} one{a cat} two{# cats} few{# cats} many{# cats}"),
        ("=1{a cat}", "de", "=1{a cat} one{a cat}"),
        ("=1{a cat}", "uk", "=1{a cat} one{# cats} few{# cats} many{# cats}"),
        ("offset:1 =1{only you}", "de", "offset:1 =1{only you} one{# cats}"),
    ],
)
def test_a_text_for_one_number_is_neither_dropped_nor_overridden(through, branches, target, expected):
    output, _ = through("json", f'["{{n, plural, {branches} other{{# cats}}}}"]', target_lang=target)
    assert output == f'["{{n, plural, {expected} other{{# cats}}}}"]'


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("{n, PLURAL, one {# cat} other {# cats}}", "2 CATS"),
        ("the {n, SelectOrdinal, two {#nd} other {#th}} of {s, SELECT, a {mine} other {yours}}", "THE 2ND OF MINE"),
        ("a } and {n, plural, one {# cat} other {# cats}} too :}", "A } AND 2 CATS TOO :}"),
        ("{n, plural, other {cats}}} it's '}' ok", "CATS} IT'S } OK"),
    ],
)
def test_icus_keywords_may_be_in_capitals_and_a_brace_that_closes_nothing_is_text(through, source, shown):
    output, flags = through("json", json.dumps([source]), str.upper)
    assert MessageFormat(source, "en").format({"n": 2, "s": "a"}).upper() == shown
    assert (MessageFormat(json.loads(output)[0], "en").format({"n": 2, "s": "a"}), flags) == (shown, {})


def test_a_plural_that_is_closed_before_its_last_branch_is_refused(through):
    with pytest.raises(InputError, match="has no partner"):
        through("json", '["{n, plural, one {cat}} other {cats}}"]')
