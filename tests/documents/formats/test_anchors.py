import re
from urllib.parse import unquote

import html5lib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.documents.formats.outlines import on_words, rendered

GERMAN = {"Install": "Installieren", "Poison": "Gift", "Gift": "Geschenk", "Setup": "Aufbau", "Layout": "Aufbau"}
german = on_words(lambda word: GERMAN.get(word, word))


def landings(markdown):
    """For each link, the number of the heading that it leads to on GitHub."""
    root, ids = html5lib.parse(rendered(markdown), namespaceHTMLElements=False), {}
    slugs = set()
    for number, heading in enumerate(each for each in root.iter() if re.fullmatch(r"h\d", str(each.tag))):
        stem = re.sub(r"[^\w -]", "", "".join(heading.itertext()).lower()).replace(" ", "-")
        slugs.add(slug := next(name for name in [stem, *(f"{stem}-{n}" for n in range(1, 99))] if name not in slugs))
        for name in (slug, *(each.get("id") for each in heading.iter())):
            ids.setdefault(name, number)
    return [ids.get(unquote(link.get("href")[1:])) for link in root.iterfind(".//a[@href]")]


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("# Install\n\n# Setup\n\n[x](#install)", '# <a id="install"></a>Installieren\n\n# Aufbau\n\n[x](#install)'),
        (
            "_Install_ `a.b`\n---\n[x](in.markdown#install-ab)",
            '<a id="install-ab"></a>_Installieren_ `a.b`\n---\n[x](in.markdown#install-ab)',
        ),
        ("# Install café\r\n[x](#install-cafe)", '# <a id="install-cafe"></a>Installieren café\r\n[x](#install-cafe)'),
        ("# :tada: Install\n[x](#tada-install)", '# <a id="tada-install"></a>:tada: Installieren\n[x](#tada-install)'),
        ("# Install {#install}\n[x](#install)", "# Installieren {#install}\n[x](#install)"),
        ("# Install\n`[x](#install)` [y](b.md#install)", "# Installieren\n`[x](#install)` [y](b.md#install)"),
        ("# Poison\n# Gift\n[x](#gift)", '# Gift\n# <a id="gift-1"></a>Geschenk\n[x](#gift-1)'),
    ],
)
def test_a_translated_heading_that_a_link_leads_to_gets_an_anchor(through, page, written):
    assert through("markdown", page, german) == (written, {})


def test_a_heading_of_html_keeps_its_id_or_gets_the_one_that_a_script_would_have_made(through):
    page = "<h1 id=install>Install</h1><h2>@Setup</h2><a href=#install>x</a> <a href='#setup'>y</a>"
    assert through("html", page.replace("@", ""), german)[0] == german(page).replace("@", '<span id="setup"></span>')


@settings(max_examples=60)
@given(
    data=st.data(), titles=st.lists(st.sampled_from([*GERMAN, "Aufbau", "Setup é", "Gift 1"]), min_size=1, max_size=6)
)
def test_every_link_leads_to_the_same_heading_as_before(through, data, titles):
    shapes = st.sampled_from(["## {}", "{}\n===", "> # **{}** #", "<h3>{}</h3>"])
    page = "\n\n".join(data.draw(shapes).format(title) for title in titles)
    links = st.sampled_from(["[x](#{0})", '[x](<#{0}> "t")', "[x][{1}]\n\n[{1}]: #{0}", 'So <a href="#{0}">x</a>'])
    slugs = [title.lower().replace(" é", "-%C3%A9").replace(" ", "-") + end for title in titles for end in ("", "-1")]
    for number, slug in enumerate(slugs):
        if landings(f"{page}\n\n[x](#{slug})")[-1] is not None:
            page += "\n\n" + data.draw(links).format(slug, f"l{number}")
    assert landings(through("markdown", page, german)[0]) == landings(page)
