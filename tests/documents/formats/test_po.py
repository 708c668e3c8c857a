import shutil
import subprocess

import polib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_lengthreward.errors import InputError

HEADER = 'msgid ""\nmsgstr ""\n"Language: de\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n\n'
TEMPLATE = r"""# A title.
#, fuzzy
msgid ""
msgstr ""
"Project-Id-Version: shop 1\n"
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#, c-format
msgid "one file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#, c-format
msgid "\n%d day\n"
msgid_plural "\n%d days\n"
msgstr[0] ""
msgstr[1] ""
"""
MIXED = r"""#. A verb.
#: a-b*c.py:1
{0}#| msgid "Old"
msgctxt "menu"
msgid "Open"
msgstr "{2}"

#, fuzzy
msgid "Close"
msgstr "Zu"

#, python-format
#~| msgid "Older"
#~ msgid "Gone"
#~ msgstr ""

{0}msgid "Say \"hi\"\t\303\251\n"
msgstr "{3}"

#no space
#,{1} c-format
msgid " Lea"
"ve "
msgstr "{4}"
# The end.
"""


def capitals(text):
    return text.upper().replace("%D", "%d")


def test_only_empty_entries_are_filled_and_marked_and_all_else_stays(through):
    output, _ = through("po", HEADER + MIXED.format(*[""] * 5), capitals)
    assert output == HEADER + MIXED.format("#, fuzzy\n", " fuzzy,", "OPEN", r"SAY \"HI\"\tÉ\n", " LEAVE ")


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.text('ab é"\\\n\t#%', max_size=120).filter(str.strip),
            st.sampled_from(["", "da"]),
            st.sampled_from([None, "ctx"]),
        ),
        min_size=1,
        max_size=5,
        unique_by=lambda entry: entry[0].strip(),
    )
)
def test_the_identity_fills_each_gap_with_its_source(through, entries):
    catalogue = polib.pofile(HEADER)
    entries = [(source, had and source.replace(source.strip(), had), context) for source, had, context in entries]
    for source, had, context in entries:
        catalogue.append(polib.POEntry(msgid=source, msgstr=had, msgctxt=context, comment="note"))
    output = through("po", str(catalogue))[0]
    found = [(e.msgid, e.msgstr, e.msgctxt, e.comment, e.fuzzy) for e in polib.pofile(output)]
    assert found == [(source, had or source, context, "note", not had) for source, had, context in entries]
    assert through("po", output, capitals)[0] == output


PLURALS = [
    ("deu_Latn", "de", ["ONE FILE", "%d FILES"], "DAY DAYS"),
    ("nl-BE", "nl_BE", ["ONE FILE", "%d FILES"], "DAY DAYS"),
    ("rus_Cyrl", "ru", ["%d FILE", "%d FILES", "%d FILES"], "DAY DAYS DAYS"),  # the first form is also that of 21
    ("hi", "hi", ["%d FILE", "%d FILES"], "DAY DAYS"),  # and here, of 0
    ("ja_XX", "ja", ["%d FILES"], "DAYS"),
    ("ara", "ar", ["%d FILES", "ONE FILE", *["%d FILES"] * 4], "DAYS DAY DAYS DAYS DAYS DAYS"),
]


@pytest.mark.parametrize(("code", "language", "files", "days"), PLURALS)
def test_a_template_gets_the_target_languages_plural_forms(through, code, language, files, days):
    catalogue = polib.pofile(through("po", TEMPLATE, capitals, target_lang=code)[0])
    assert list(catalogue[0].msgstr_plural.values()) == files
    assert list(catalogue[1].msgstr_plural.values()) == [f"\n%d {word}\n" for word in days.split()]
    assert catalogue.metadata["Language"] == language and catalogue.encoding == "UTF-8"
    assert catalogue.metadata["Plural-Forms"].startswith(f"nplurals={len(files)};")


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext's msgfmt")
@pytest.mark.parametrize("code", ["de", "fr", "ru", "ja", "ar", "pl", "ro", "zh", "sw"])
def test_msgfmt_accepts_the_output_with_its_fuzzy_entries(through, tmp_path, code):
    python = TEMPLATE.replace("c-format", "python-format")
    headless = python.replace("one file", "a lone file").partition("\n\n")[2]
    for text in (TEMPLATE, python, headless, MIXED.format(*[""] * 5)):
        (tmp_path / "out.po").write_bytes(through("po", text, capitals, target_lang=code)[0].encode())
        run = subprocess.run(["msgfmt", "--check", "--use-fuzzy", "out.po"], cwd=tmp_path, capture_output=True)
        assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("source", "model", "expected"),
    [
        ("Save &As...", {"Save As...": "Speichern als..."}, "Speichern &als..."),
        ("E_xit", {"Exit": "Beenden"}, "_Beenden"),
        ("&Send %s", {"Send %s": "%s senden & fertig"}, "%s &senden && fertig"),
        ("_Open:", {"Open:": "開く:"}, "開く(_O):"),
        ("Do _not do", {"Do not do": "Do not do"}, "Do _not do"),
        ("R&D", {"R&D": "F&E"}, "F&E"),
        ("Tea &amp; cake", {"Tea &amp; cake": "Tee &amp; Kuchen"}, "Tee &amp; Kuchen"),
        ("Set user_id", {"Set user_id": "Setze user_id"}, "Setze user_id"),
        ("An _old_ one", {"An _old_ one": "Ein _alter_"}, "Ein _alter_"),
        ("dd/MM/yyyy", {}, "dd/MM/yyyy"),
        ("translator-credits", {}, "translator-credits"),
    ],
)
def test_the_model_sees_no_mnemonic_and_no_code(through, source, model, expected):
    output, _ = through("po", HEADER + f'msgid "{source}"\nmsgstr ""\n', dict(model))
    assert polib.pofile(output)[0].msgstr == expected


def test_a_limit_counts_the_edges_and_the_mnemonic(read):
    assert read("po", HEADER + 'msgid "&Name: "\nmsgstr ""\n\nmsgid "Age"\nmsgstr ""\n', max_chars=10).limits == [8, 10]


def test_the_declared_charset_is_read_and_then_corrected(through):
    text = HEADER + 'msgid "Tea"\nmsgstr "Thé"\n'
    assert through("po", text.replace("UTF-8", "ISO-8859-1").encode("latin-1"))[0] == text


def test_an_entry_with_no_translation_stays_empty(through):
    assert through("po", HEADER + 'msgid "A"\nmsgstr ""\n', lambda _: "")[0] == HEADER + 'msgid "A"\nmsgstr ""\n'


@pytest.mark.parametrize(
    ("text", "language", "message"),
    [
        (HEADER + 'msgid "A"\nmsgstr "B\n', None, "line 7: expected a comment, or a keyword"),
        (HEADER + 'msgid "A"\n\nmsgid "B"\nmsgstr ""\n', None, "line 6: expected msgid and msgstr"),
        (HEADER + 'msgid "\\377"\nmsgstr ""\n', None, "line 6: this entry has an escape"),
        (TEMPLATE, None, "give --target-lang"),
        (TEMPLATE.replace("INTEGER", "2").replace("EXPRESSION", "n"), "de", "line 3: the header's Plural-Forms"),
        (HEADER, "fr", "a catalogue for 'de'"),
    ],
    ids=range(6),
)
def test_a_damaged_or_unclear_catalogue_is_refused(read, text, language, message):
    with pytest.raises(InputError, match=message):
        read("po", text, target_lang=language)


@pytest.mark.parametrize("language", ["", "en", "en_US"])
def test_a_template_that_has_its_sources_language_and_rule_gets_the_targets(through, language):
    template = TEMPLATE.replace("INTEGER", "2").replace("EXPRESSION", "(n != 1)")
    catalogue = polib.pofile(
        through("po", template.replace("Language: ", f"Language: {language}"), target_lang="uk")[0]
    )
    assert (catalogue.metadata["Language"], catalogue.metadata["Plural-Forms"][:10]) == ("uk", "nplurals=3")
    assert list(catalogue[0].msgstr_plural.values()) == ["%d file", "%d files", "%d files"]


def test_a_catalogue_in_bokmal_is_one_for_norwegian(read):
    assert read("po", HEADER.replace(": de", ": nb") + 'msgid "Go"\nmsgstr ""\n', target_lang="no").asked == ["Go"]


def test_a_plural_gets_all_its_new_forms_or_none(through):
    output, _ = through("po", TEMPLATE, lambda text: "lost" if "files" in text else text, target_lang="de")
    entry = polib.pofile(output)[0]
    assert (entry.msgstr_plural, entry.fuzzy, entry.tcomment) == (
        {0: "", 1: ""},
        False,
        "hf-lengthreward flags: failed",
    )


@pytest.mark.parametrize(
    ("kind", "part"),
    [("qt", "%L1"), ("kde", "%1"), ("sh", "$dir"), ("perl-brace", "{dir}"), ("scheme", "~a"), ("php", "%'*10s")],
)
def test_each_kind_of_format_keeps_its_values_or_stays_empty(through, kind, part):
    text = HEADER + f'#, {kind}-format\nmsgid "Open {part} now"\nmsgstr ""\n'
    outputs = [through("po", text, model)[0] for model in (lambda text: text.replace("now", "jetzt"), lambda _: "weg")]
    assert [polib.pofile(each)[0].msgstr for each in outputs] == [f"Open {part} jetzt", ""]
