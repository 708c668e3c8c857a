import re

import pytest

from hf_lengthreward import InputError, translate_file
from hf_lengthreward.core.atomic import BACKUPS
from tests.documents.formats.models import loud
from tests.stub import Stub

MARKS = ' state="needs-review-translation" state-qualifier="mt-suggestion"'


def version_1(*units, language=' target-language="de"'):
    head = f'<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"><file original="a"{language}><body>\n'
    return head + "\n".join(units) + "\n</body></file></xliff>"


def unit(name, source, rest="", more=""):
    return f'<trans-unit id="{name}"{more}><source>{source}</source>{rest}</trans-unit>'


def version_2(units, language=' trgLang="de"'):
    namespaces = (
        'xmlns:x="urn:oasis:names:tc:xliff:document:2.0" xmlns:slr="urn:oasis:names:tc:xliff:sizerestriction:2.0"'
    )
    return f'<x:xliff version="2.0" {namespaces}{language}><x:file id="f">{units}</x:file></x:xliff>'


@pytest.mark.parametrize(
    ("source", "asked"),
    [
        ('a <g id="1">b</g> <x id="2"/> <ph id="3">&lt;no&gt;</ph> &amp;', "a <g0>b</g0> {1} {2} &"),
        (
            '<bpt id="1">no</bpt>a<ept id="1">no</ept> <bx id="2" rid="r"/>b<ex id="3" rid="r"/>',
            "<g0>a</g0> <g1>b</g1>",
        ),
        ('<x id="START_LINK_1"/>a<x id="CLOSE_LINK"/> <mrk mtype="protected">no</mrk>', "<g0>a</g0> {1}"),
        (
            '<pc id="1">a</pc> <sc id="2"/>b<ec startRef="2"/><x id="3" ctype="lb"/>',
            '<g0>a</g0> <g1>b</g1><br id="2"/>',
        ),
    ],
)
def test_a_target_gets_the_inline_codes_and_is_marked_for_review(run, source, asked):
    stub, output, _ = run("xliff", version_1(unit(1, source, "<note>n</note>"), language=""), loud, target_lang="de")
    target = re.sub(r"\b[ab]\b", lambda word: word[0].upper(), source)
    assert (stub.asked, output) == (
        [asked],
        version_1(unit(1, source, f"<target{MARKS}>{target}</target><note>n</note>")),
    )


def test_finished_and_locked_units_stay(run):
    text = version_1(
        unit(1, "No", "<target>Nein</target>"),
        unit(2, "Also no", '<target state="needs-review-translation">Nö</target>'),
        unit(3, "Locked", more=' translate="no"'),
        unit(4, "Empty on purpose", '<target state="final"/>'),
        f'<group translate="no">{unit(5, "Locked too")}</group>',
    )
    assert run("xliff", text, {})[1] == text


def test_a_copy_of_the_source_is_no_translation_and_the_files_own_translations_are_reused(run):
    units = unit(1, "Go", '<target state="new">Go</target>'), unit(2, "Up", "<target>Auf</target>"), unit(3, "Up")
    stub, output, _ = run("xliff", version_1(*units), loud)
    assert stub.asked == ["Go"] and re.findall(f"{MARKS}>(\\w+)", output) == ["GO", "Auf"]


def test_each_segment_of_version_2_gets_a_target_and_a_state(through):
    segment, rest = (
        "<x:segment{}><x:source>a</x:source>{}</x:segment>",
        "<x:ignorable><x:source> </x:source></x:ignorable>",
    )
    filled = segment.format(' state="translated" subState="mt:needs-review"', "<x:target>A</x:target>")
    text = version_2(f'<x:unit id="1">{rest.join([segment.format("", "")] * 2)}</x:unit>', "")
    assert through("xliff", text, loud, target_lang="de")[0] == version_2(
        f'<x:unit id="1">{filled}{rest}{filled}</x:unit>'
    )
    with pytest.raises(InputError, match="give --target-lang"):
        through("xliff", text)


def test_a_width_in_characters_is_a_limit_that_tags_do_not_count_in(read):
    first = f'<group maxwidth="9" size-unit="char">{unit(1, "a")}{unit(2, "b <g>c</g>")}</group>'
    assert read("xliff", version_1(first, unit(3, "d", more=' maxwidth="2" size-unit="em"'))).limits == [9, 18, None]
    units = '<x:unit id="1" slr:sizeRestriction="2,7"><x:segment><x:source>a</x:source></x:segment></x:unit>'
    assert read("xliff", version_2('<slr:profiles generalProfile="xliff:codepoints"/>' + units)).limits == [7]


def test_each_form_of_a_plural_gets_the_codes(through):
    source = '{VAR_PLURAL, plural, =0 {none} other {<x id="INTERPOLATION"/> days}}'
    output, flags = through("xliff", version_1(unit(1, source), language=""), loud, target_lang="ro")
    assert (re.findall(r'(\w+) \{<x id="INTERPOLATION"/> DAYS\}', output), flags) == (["one", "few", "other"], {})


def test_a_file_for_another_language_is_refused(read):
    with pytest.raises(InputError, match="""target-language="de", and the target language is 'fr'"""):
        read("xliff", version_1(unit(1, "Go")), target_lang="fr")


def test_a_memory_gives_its_finished_pairs_with_the_codes_of_the_new_source(run, tmp_path):
    (memory := tmp_path / "memory.xlf").write_text(
        version_1(
            unit(1, '<x id="a"/> of <x id="b"/>', '<target><x id="b"/> &amp; <x id="a"/></target>'),
            unit(2, "Doubted", f"<target{MARKS}>Nein</target>"),
        )
    )
    text = version_1(unit(1, '<ph id="1">p</ph> of <x id="2"/>'), unit(2, "Doubted"))
    stub, output, _ = run("xliff", text, loud, target_lang="de", memory=memory)
    assert stub.asked == ["Doubted"] and '<x id="2"/> &amp; <ph id="1">p</ph></target>' in output
    with pytest.raises(InputError, match="for another language"):
        run("json", '{"a": "b"}', target_lang="fr", memory=memory)


def test_an_update_in_place_replaces_a_stale_target_and_keeps_it_in_the_backup(tmp_path):
    text = version_1(
        unit(1, "New", '<target state="needs-translation">Alt</target>'), unit(2, "Up", "<target>Auf</target>")
    )
    (path := tmp_path / "de.xlf").write_text(text)
    for model in (loud, {}):
        translate_file(Stub(model), path, path, update=True)
    assert path.read_text() == text.replace(' state="needs-translation">Alt', f"{MARKS}>NEW")
    assert (tmp_path / BACKUPS / "de.xlf.bak").read_text() == text


def test_an_update_keeps_approvals_and_the_namespaces_of_a_reviewers_tool(tmp_path):
    done = unit(1, "Up", '<target t:by="Ann">Auf</target>', ' approved="yes"')
    (source := tmp_path / "en.xlf").write_text(version_1(unit(1, "Up"), unit(2, "Go")))
    (output := tmp_path / "de.xlf").write_text(version_1(done).replace("><file", ' xmlns:t="tool"><file'))
    translate_file(Stub(loud), source, output, update=True)
    expected = version_1(done, unit(2, "Go", f"<target{MARKS}>GO</target>"))
    assert output.read_text() == expected.replace("><file", ' xmlns:t="tool"><file')


KEEP = '<x:sm id="m" translate="no"/>'
END = '<x:em startRef="m"/>'


@pytest.mark.parametrize(
    ("sources", "asked"),
    [
        ([f"open {KEEP}Green House{END} today"], ["open {0} today"]),
        ([f'open {KEEP}Green <x:pc id="1">House</x:pc>{END} today'], ["open {0} today"]),
        (['open <x:sm id="m" type="term"/>it<x:em startRef="m"/>'], ["open <g0>it</g0>"]),
        (['open <x:mrk id="m" translate="no">Green House</x:mrk>'], ["open {0}"]),
        ([f"open {KEEP}Green.", "Green House.", f"House{END} today"], ["open {0}", "{0} today"]),
    ],
)
def test_what_a_marker_protects_is_kept_even_across_segments(run, sources, asked):
    segments = "".join(f"<x:segment><x:source>{each}</x:source></x:segment>" for each in sources)
    stub, output, _ = run("xliff", version_2(f'<x:unit id="1">{segments}</x:unit>'), loud)
    expected = [re.sub(r"\b(open|today|it)\b", lambda word: word[0].upper(), each) for each in sources]
    assert (stub.asked, re.findall("<x:target>(.*?)</x:target>", output)) == (asked, expected)


@pytest.mark.parametrize("mark", ['mtype="protected"', 'mtype="x-notrans"', 'xmlns:its="its" its:translate="no"'])
def test_version_1_has_its_own_ways_to_protect_a_text(read, mark):
    assert read("xliff", version_1(unit(1, f"Open <mrk {mark}>Green House</mrk>"))).asked == ["Open {0}"]


def updated(tmp_path, source, output, model=loud):
    (tmp_path / "en.xlf").write_text(source), (tmp_path / "de.xlf").write_text(output)
    translate_file(Stub(model), tmp_path / "en.xlf", tmp_path / "de.xlf", update=True)
    return (tmp_path / "de.xlf").read_text()


def test_a_renamed_unit_keeps_its_translation_its_approval_and_its_notes(tmp_path):
    rest = "Up", "<target>Auf</target><note>checked</note>", ' approved="yes"'
    assert updated(tmp_path, version_1(unit(2, "Up")), version_1(unit(1, *rest)), {}) == version_1(unit(2, *rest))
    moved = updated(tmp_path, version_1(f"<group>{unit(3, 'Up')}</group>"), version_1(unit(2, *rest)), {})
    assert moved == version_1(f"<group>{unit(3, 'Up', '<target>Auf</target>', rest[2])}</group>")


@pytest.mark.parametrize("in_input", ["", ' approved="yes"'])
def test_an_approved_unit_whose_source_changes_is_translated_and_marked_for_review(tmp_path, in_input):
    old = version_1(unit(1, "Up", '<target state="final">Auf</target>', ' approved="yes"'))
    new = updated(tmp_path, version_1(unit(1, "Down", more=in_input)), old)
    assert new == version_1(unit(1, "Down", f"<target{MARKS}>DOWN</target>"))


def test_a_source_that_a_tool_has_changed_in_place_is_translated_again(tmp_path):
    (path := tmp_path / "de.xlf").write_text(version_1(unit(1, "Up", "<target>Auf</target>", ' approved="yes"')))
    translate_file(Stub({}), path, path, update=True)
    path.write_text(path.read_text().replace("Up", "Down"))
    translate_file(Stub(loud), path, path, update=True)
    assert path.read_text() == version_1(unit(1, "Down", f"<target{MARKS}>DOWN</target>"))


def test_a_unit_that_a_tool_has_segmented_is_left_as_it_is(tmp_path):
    def segments(*parts):
        return version_2('<x:unit id="1">' + "".join(f"<x:segment>{each}</x:segment>" for each in parts) + "</x:unit>")

    old = segments(*(f"<x:source>{a}</x:source><x:target>{b}</x:target>" for a, b in [("A. ", "C. "), ("B.", "D.")]))
    assert updated(tmp_path, segments("<x:source>A. B.</x:source>"), old, {}) == old


def test_a_template_whose_targets_are_in_the_sources_language_is_translated(through):
    languages = ' source-language="en" target-language="{}"'.format
    text = version_1(unit(1, "Up", "<target>Up</target>", ' approved="yes"'), language=languages("en"))
    expected = version_1(unit(1, "Up", f"<target{MARKS}>UP</target>"), language=languages("de"))
    assert through("xliff", text, loud, target_lang="de")[0] == expected
