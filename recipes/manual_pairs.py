"""Make a terminology test from LibreOffice's help, for `recipes.faithful terms`.

    python -m recipes.manual_pairs /usr/share/libreoffice/help > manual.en-de.jsonl

The folder needs the English and the German help. The glossary is model-written. A sentence gets a term only if its
published translation has that term's translation.
"""

import argparse
import html
import json
import random
import re
from pathlib import Path

from hf_lengthreward.text.terms import Glossary, find_terms, missing_terms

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder, glossary, records = parser.parse_args().folder, Glossary.of(GLOSSARY), {}
    for page in sorted((folder / "de").rglob("*.html")):
        german = paragraphs(page)
        for name, source in paragraphs(folder / "en-US" / page.relative_to(folder / "de")).items():
            if (reference := german.get(name, source)) != source and ". " not in source:
                found = [source[match.start : match.end].lower() for match in find_terms([glossary], source)]
                wanted = {term: GLOSSARY[term] for term in found}
                if wanted and not missing_terms([tuple(GLOSSARY[term]) for term in found], reference):
                    records[source] = {"en": source, "de": reference, "terms": wanted}
    for record in random.Random(0).sample(list(records.values()), len(records)):
        print(json.dumps(record, ensure_ascii=False))


if __name__ == "__main__":
    main()
