"""Documents as their usual readers see them: all that a translation must keep, and the texts."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

import html5lib
import javaproperties
import pysubs2
import yaml
from markdown_it import MarkdownIt

TEXT_ATTRIBUTES = ("title", "alt", "placeholder", "aria-label")
INLINE = {"a", "b", "i", "u", "s", "em", "strong", "del", "span", "code", "kbd", "tt", "var", "img", "sup", "sub", "q"}
KEPT = {"pre", "code", "kbd", "script", "style"}


class Outline(NamedTuple):
    structure: Any
    texts: list[str]


def on_words(change: Callable[[str], str]) -> Callable[[str], str]:
    """A stand-in for a model. It changes the words, and keeps the tags and placeholders."""
    pattern = r"<[^<>]*>|%?\{[^{}]*\}|%[\d$.,]*\w|\w+://[^\s<]+|([^\W\d]+)"
    return lambda text: re.sub(pattern, lambda found: change(found[1]) if found[1] else found[0], text)


def of_html(page: str) -> Outline:
    """The elements of each block, in any order since they follow their words, with their attributes and their code."""
    blocks, texts = [Counter[str]()], list[str]()

    def visit(element: ElementTree.Element, depth: int) -> None:
        is_block = isinstance(element.tag, str) and element.tag not in INLINE
        blocks.extend([Counter([str(depth)])] * is_block)
        own = {name: value * (name not in TEXT_ATTRIBUTES) for name, value in element.attrib.items()}
        blocks[-1][repr((element.tag, own, "".join(element.itertext()) * (element.tag in KEPT)))] += 1
        texts.extend([*(element.get(name, "") for name in TEXT_ATTRIBUTES), element.text or ""])
        for child in element:
            visit(child, depth + is_block)
            texts.append(child.tail or "")
        blocks.extend([Counter()] * is_block)

    visit(html5lib.parse(page, namespaceHTMLElements=False), 0)
    return Outline(blocks, [" ".join(text.split()) for text in texts if text.strip()])


def rendered(markdown: str) -> str:
    """Without its front matter. The tags are those that GitHub gives."""
    body = re.sub(r"(?s)\A---\n.*?\n---\n", "", markdown.replace("\r\n", "\n"))
    return re.sub("<(/?)s>", r"<\1del>", MarkdownIt().enable(["table", "strikethrough"]).render(body))


def of_markdown(text: str) -> Outline:
    return of_html(rendered(text))


def of_android(text: str) -> Outline:
    elements = list(ElementTree.fromstring(text).iter())
    tags = [(each.tag, {name: value for name, value in each.items() if name != "formatted"}) for each in elements]
    return Outline(tags, ["".join(each.itertext()) for each in elements if each.tag in ("string", "item")])


def of_xliff(text: str) -> Outline:
    root = ElementTree.fromstring(text)
    kept = [each for name in ("source", "note") for each in root.iterfind(f".//{{*}}{name}")]
    structure = [ElementTree.tostring(each).strip() for each in kept]
    return Outline(structure, ["".join(each.itertext()) for each in root.iterfind(".//{*}target")])


def of_yaml(text: str) -> Outline:
    texts = []

    def shape(node: yaml.Node) -> Iterator[Any]:
        yield node.tag
        if isinstance(node, yaml.MappingNode):
            yield [(key.value, *shape(value)) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            yield [[*shape(each)] for each in node.value]
        elif node.tag.endswith(":str"):
            texts.append(node.value)
        else:
            yield node.value

    return Outline([[*shape(root)] for root in yaml.compose_all(text, yaml.CSafeLoader)], texts)


def of_properties(text: str) -> Outline:
    entries = list(javaproperties.parse(text))
    values = [each.value for each in entries if isinstance(each, javaproperties.KeyValue)]
    return Outline([getattr(each, "key", each.source) for each in entries], values)


def of_ass(text: str) -> Outline:
    file = pysubs2.SSAFile.from_string(text)
    events = [each.as_dict() | {"text": sorted(re.findall(r"\{[^}]*\}", each.text))} for each in file]
    return Outline((file.info, file.styles, events), [" ".join(each.plaintext.split()) for each in file])


OUTLINES = {
    "html": of_html,
    "markdown": of_markdown,
    "android": of_android,
    "xliff": of_xliff,
    "yaml": of_yaml,
    "properties": of_properties,
    "ass": of_ass,
}
