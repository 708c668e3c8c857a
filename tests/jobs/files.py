"""Each format with keys, as other libraries write and read it."""

import csv
import io
import json
from pathlib import Path

import polib


class Json:
    suffix = "json"

    def source(self, texts):
        return json.dumps(texts)

    def read(self, path):
        return json.loads(Path(path).read_text("utf-8"))

    def correct(self, path, key, text):
        Path(path).write_text(json.dumps(self.read(path) | {key: text}, indent=3), "utf-8")


class Po:
    suffix = "po"

    def source(self, texts):
        return "".join(f'msgctxt "{key}"\nmsgid "{text}"\nmsgstr ""\n\n' for key, text in texts.items())

    def read(self, path):
        return {entry.msgctxt: entry.msgstr for entry in polib.pofile(str(path)) if not entry.obsolete}

    def correct(self, path, key, text):
        catalogue = polib.pofile(str(path))
        entry = next(each for each in catalogue if each.msgctxt == key and not each.obsolete)
        entry.msgstr, entry.flags = text, []
        catalogue.save(str(path))


class Csv:
    suffix = "csv"

    def source(self, texts):
        return "id,source\n" + "".join(f"{key},{text}\n" for key, text in texts.items())

    def read(self, path):
        return {row["id"]: row["translation"] for row in csv.DictReader(io.StringIO(Path(path).read_text("utf-8-sig")))}

    def correct(self, path, key, text):
        rows = list(csv.reader(io.StringIO(Path(path).read_text("utf-8-sig"))))
        with open(path, "w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=",").writerows([*row[:2], text, ""] if row[0] == key else row for row in rows)


KEYED = [Json(), Po(), Csv()]
