"""Make English-German pairs from LibreOffice's help: a domain to tune on, and a test of glossaries.

    python -m recipes.manual_pairs /usr/share/libreoffice/help > manual.en-de.jsonl

The folder needs the English and the German help. Each record has "en", "de" and "terms". The glossary is
model-written. Without --all, a sentence is kept only if it has terms, and its published translation has them all.
"""

import argparse
import html
import json
import random
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .common import find_phrases

TERMS = (
    "sheet:Tabelle slide:Folie style:Vorlage frame:Rahmen range:Bereich query:Abfrage record:Datensatz row:Zeile "
    "toolbar:Symbolleiste chart:Diagramm form:Formular control:Steuerelement border:Umrandung header:Kopfzeile "
    "footer:Fußzeile caption:Beschriftung entry:Eintrag index:Verzeichnis layer:Ebene level:Ebene tab:Register "
    "button:Schaltfläche string:Zeichenkette dialog:Dialog folder:Ordner comment:Kommentar section:Bereich "
    "bookmark:Lesezeichen master:Folienmaster statement:Anweisung array:Matrix reference:Bezug shape:Form "
    "spacing:Abstand outline:Gliederung report:Bericht order:Reihenfolge paragraph:Absatz key:Taste security:Wertpapier"
)
GLOSSARY = {term: [translation] for term, translation in (each.split(":") for each in TERMS.split())}
_PARAGRAPH = re.compile(r'<p id="(par_id\w+)"[^>]*>([^<]{40,200})</p>')


def paragraphs(path: Path) -> dict[str, str]:
    return {name: html.unescape(text).strip() for name, text in _PARAGRAPH.findall(path.read_text(encoding="utf-8"))}


def terms_of(source: str, reference: str) -> dict[str, list[str]]:
    """The source's terms, or none if the reference lacks the translation of one."""
    found = find_phrases(GLOSSARY, source)
    wanted = Counter(GLOSSARY[term][0] for term in found)
    return {term: GLOSSARY[term] for term in found} if wanted <= Counter(find_phrases(wanted, reference)) else {}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--all", action="store_true", help="keep every translated paragraph, with or without terms")
    args = parser.parse_args(argv)
    folder, records = args.folder, {}
    for page in sorted((folder / "de").rglob("*.html")):
        german = paragraphs(page)
        for name, source in paragraphs(folder / "en-US" / page.relative_to(folder / "de")).items():
            reference = german.get(name, source)
            terms = terms_of(source, reference)
            if reference != source and (args.all or (terms and ". " not in source)):
                records[source] = {"en": source, "de": reference, "terms": terms}
    for record in random.Random(0).sample(list(records.values()), len(records)):
        print(json.dumps(record, ensure_ascii=False))


if __name__ == "__main__":
    main()
