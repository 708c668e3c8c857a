"""Random edits to the input and the output over several rounds, against small models of what an update must do."""

import json
import os
import random
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from hf_lengthreward import translate_file
from tests.documents.files import KEYED
from tests.stub import Stub

SEEDS = range(6)
ROUNDS = 8


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*out.*")}


def update(suffix, **options):
    """The number of conflicts. A second run must then have nothing to do."""
    flags = translate_file(Stub(str.upper, "en", "de"), f"in.{suffix}", f"out.{suffix}", update=True, **options)
    before = everything()
    assert translate_file(Stub({}, "en", "de"), f"in.{suffix}", f"out.{suffix}", update=True) == flags
    assert everything() == before
    return len(flags)


def assert_none_is_lost(written):
    saved = b"".join(everything().values()).decode()
    assert [text for text in written if text not in saved] == []


@dataclass
class Seen:
    source: str
    text: str
    is_listed: bool = False


def merged(sources, output, seen, accept, key_has_source):
    """The model: what each key has after an update, from what it had after the last one."""
    free = {} if key_has_source else {old.source: key for key, old in seen.items() if key not in sources}
    result = {}
    for key, source in sources.items():
        was = key if key in seen else free.get(source)
        old, text = seen.get(was), output.get(was)
        if old is None or (key_has_source and old.source != source):
            result[key] = Seen(source, source.upper())
        elif _is_open(old, text):
            result[key] = Seen(source, text, not (accept and old.source == source))
        elif old.source == source:
            result[key] = Seen(source, text)
        else:
            result[key] = Seen(source, source.upper()) if text == old.text else Seen(source, text, True)
    return result


def _is_open(old, text):
    return old.is_listed and text == old.text


def edited_sources(sources, rng, numbers):
    items = list(sources.items())
    at, step, new = (
        rng.randrange(len(items)),
        rng.choice(["change", "change", "add", "remove", "rename", "sort"]),
        next(numbers),
    )
    if step == "change":
        items[at] = items[at][0], f"Text {new}."
    elif step == "rename":
        items[at] = f"k{new}", items[at][1]
    elif step == "sort":
        rng.shuffle(items)
    elif step == "remove" and len(items) > 1:
        del items[at]
    else:
        items.insert(at, (f"k{new}", f"Text {new}."))
    return dict(items)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KEYED, ids=lambda kind: kind.suffix)
def test_keys_merge_as_the_model_says(kind, seed):
    rng, numbers, output = random.Random(seed), count(), f"out.{kind.suffix}"
    sources, seen, written = {f"k{n}": f"Text {n}." for n in (next(numbers) for _ in range(4))}, {}, []
    for _ in range(ROUNDS):
        for key in rng.sample(sorted(seen), min(len(seen), rng.randrange(3))):
            with suppress(ValueError):
                written.remove(seen[key].text)  # they replace their own work
            written.append(text := f"by hand {next(numbers)}.")
            kind.correct(output, key, text)
        for _ in range(rng.randrange(4)):
            sources = edited_sources(sources, rng, numbers)
        Path(f"in.{kind.suffix}").write_text(kind.source(sources))
        accept = rng.random() < 0.5
        seen = merged(sources, kind.read(output) if seen else {}, seen, accept, kind.suffix == "po")
        assert update(kind.suffix, accept=accept) == sum(each.is_listed for each in seen.values())
        assert kind.read(output) == {key: each.text for key, each in seen.items()}
        assert_none_is_lost(written)


def android_list(items):
    texts = "".join(f"\n    <item>{each}</item>" for each in items)
    return f'<resources>\n  <string-array name="a">{texts}\n  </string-array>\n</resources>'


def in_objects(items):
    return {"a": [{"n": 1, "b": {"c": [each]}} for each in items]}


def from_objects(text):
    return [each["b"]["c"][0] for each in yaml.safe_load(text)["a"]]


LISTS = {  # a suffix, and how a list is written and read
    "json": ("json", json.dumps, json.loads),
    "objects in json": ("json", lambda items: json.dumps(in_objects(items), indent=2), from_objects),
    "yaml": ("yml", yaml.safe_dump, yaml.safe_load),
    "objects in yaml": ("yml", lambda items: yaml.safe_dump(in_objects(items)), from_objects),
    "yaml in brackets": (
        "yml",
        lambda items: yaml.safe_dump(in_objects(items), default_flow_style=True, width=999),
        from_objects,
    ),
    "android": ("xml", android_list, lambda text: [each.text for each in ElementTree.fromstring(text)[0]]),
}


@pytest.mark.parametrize("kind", KEYED, ids=lambda kind: kind.suffix)
def test_no_translation_of_a_restored_output_passes_for_current(kind):
    output, versions = Path(f"out.{kind.suffix}"), []
    for number in range(3):
        Path(f"in.{kind.suffix}").write_text(kind.source({"a": "Same", "b": f"Text {number}"}))
        update(kind.suffix), versions.append(output.read_bytes())
    for number, version in enumerate(versions):
        output.write_bytes(version)
        is_listed = number < 2 and kind.suffix != "po"  # there, the old translation becomes obsolete
        assert update(kind.suffix) == is_listed
        assert kind.read(output) == {"a": "SAME", "b": f"TEXT {number if is_listed else 2}"}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", LISTS)
def test_each_item_of_a_list_stays_with_its_source(name, seed):
    """The model is a table from each source to its translation."""
    (suffix, write, read), rng, numbers = LISTS[name], random.Random(seed), count()
    sources, output, table, written = [f"Text {next(numbers)}." for _ in range(5)], Path(f"out.{suffix}"), {}, []
    for _ in range(ROUNDS):
        before, step = list(sources), rng.choice(["change", "add", "remove", "sort", "sort alike"])
        at, edited = rng.randrange(len(sources)), rng.choice(sources)
        if step.startswith("sort"):
            rng.shuffle(sources)
        elif step == "remove" and len(sources) > 3:
            del sources[at]
        elif step != "change" or sources[at] != edited:
            sources[at : at + (step == "change")] = [f"Text {next(numbers)}."]
        if table and rng.random() < 0.7:
            with suppress(ValueError):
                written.remove(table[edited])
            written.append(f"by hand {next(numbers)}.")
            table[edited] = written[-1]
        if table:
            output.write_text(write([table[each] for each in (sources if step == "sort alike" else before)]))
        Path(f"in.{suffix}").write_text(write(sources))
        table = {source: table.get(source, source.upper()) for source in sources}
        assert (update(suffix), read(output.read_text())) == (0, list(table.values()))
        assert_none_is_lost(written)


class Killed(BaseException): ...


@pytest.mark.parametrize("writes", range(4))
@pytest.mark.parametrize("update_is_killed", [False, True])
@pytest.mark.parametrize("kind", KEYED[:4], ids=lambda kind: kind.suffix)  # the others keep a record as JSON does
def test_a_run_that_is_killed_before_any_of_its_writes_loses_and_mislabels_nothing(
    kind, update_is_killed, writes, monkeypatch
):
    source, output, replace, done = Path(f"in.{kind.suffix}"), f"out.{kind.suffix}", os.replace, count()

    def replace_or_die(*paths):
        if next(done) == writes:
            raise Killed
        replace(*paths)

    source.write_text(kind.source({"a": "One", "b": "Two", "c": "Three"}))
    update(kind.suffix), kind.correct(output, "a", "Eins"), kind.correct(output, "c", "Drei")
    source.write_text(kind.source({"a": "One", "b": "Four", "d": "Five"}))
    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(os, "replace", replace_or_die)
        translate_file(Stub(str.upper, "en", "de"), source, output, update=update_is_killed, chunk_lines=1)
    assert update(kind.suffix) == 0
    assert kind.read(output) in [
        {"a": each, "b": "FOUR", "d": "FIVE"} for each in ["Eins", "ONE"][: 2 - update_is_killed]
    ]
    assert_none_is_lost(["Eins", "Drei"])


def random_value(rng, numbers, depth):
    kind = rng.choice(["text", "text", "lines", "number", *["mapping", "mapping", "list"] * (depth < 3)])
    if kind == "mapping":
        return {f"k{next(numbers)}": random_value(rng, numbers, depth + 1) for _ in range(rng.randint(1, 3))}
    if kind == "list":
        return [f"Text {next(numbers)}." for _ in range(rng.randint(1, 3))]
    return next(numbers) if kind == "number" else f"Text, {next(numbers)}: it's" + "\nlong.\n" * (kind == "lines")


def mappings_in(value):
    return [value, *(each for child in value.values() if isinstance(child, dict) for each in mappings_in(child))]


def upper(value):
    if isinstance(value, dict):
        return {key: upper(each) for key, each in value.items()}
    return list(map(upper, value)) if isinstance(value, list) else value.upper() if isinstance(value, str) else value


def in_any_layout(value, suffix, rng):
    if suffix == "json":
        return json.dumps(value, indent=rng.choice([None, 1, 4, "\t"]), sort_keys=rng.random() < 0.5)
    dumper = type("Dumper", (yaml.SafeDumper,), {})
    styles = rng.choice([[None], [None, "|", ">", "'", '"']])
    dumper.add_representer(
        str,
        lambda own, text: own.represent_scalar(
            "tag:yaml.org,2002:str", text, rng.choice(styles) if " " in text else None
        ),
    )
    flow = rng.choice([False, False, None, True])
    return yaml.dump(
        value, Dumper=dumper, default_flow_style=flow, indent=rng.choice([2, 4]), width=rng.choice([20, 80])
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suffix", ["json", "yml"])
def test_nested_entries_are_added_and_removed_in_any_two_layouts(suffix, seed):
    rng, numbers, output = random.Random(seed), count(), Path(f"out.{suffix}")
    source, read = {"a": "Text.", "b": {"c": "More."}}, json.loads if suffix == "json" else yaml.safe_load
    for _ in range(ROUNDS):
        for _ in range(3):
            mapping = rng.choice(mappings_in(source))
            key = rng.choice([*mapping, f"k{next(numbers)}"])
            if rng.random() < 0.3 and len(mapping) > 1:
                mapping.pop(key, None)
            else:
                mapping[key] = random_value(rng, numbers, 1)
        Path(f"in.{suffix}").write_text(in_any_layout(source, suffix, rng))
        assert (update(suffix), read(output.read_text())) == (0, upper(source))
        if suffix == "json" or rng.random() < 0.7:
            output.write_text(in_any_layout(upper(source), suffix, rng))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suffix", ["json", "yml"])
def test_a_translation_follows_its_source_through_moves_and_renamed_sections(suffix, seed):
    rng, numbers, output = random.Random(seed), count(), Path(f"out.{suffix}")
    source = {f"k{next(numbers)}": {f"k{next(numbers)}": f"Text {next(numbers)}." for _ in "abc"} for _ in "abc"}

    def by_hand():
        return {name: {key: f"{text} By hand." for key, text in each.items()} for name, each in source.items()}

    output.write_text(in_any_layout(by_hand(), suffix, rng))
    for _ in range(ROUNDS):
        Path(f"in.{suffix}").write_text(in_any_layout(source, suffix, rng))
        assert (update(suffix), yaml.safe_load(output.read_text().expandtabs())) == (0, by_hand())
        section = source[f"k{next(numbers)}"] = source.pop(rng.choice([*source]))
        if len(section) > 1:
            rng.choice([*source.values()])[f"k{next(numbers)}"] = section.pop(rng.choice([*section]))
