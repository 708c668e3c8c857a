"""Each format with keys, as other libraries write and read it."""

import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import javaproperties
import polib
import yaml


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


class Yaml:
    suffix = "yaml"

    def source(self, texts):
        return yaml.safe_dump(texts, sort_keys=False)

    def read(self, path):
        return yaml.safe_load(Path(path).read_text("utf-8"))

    def correct(self, path, key, text):
        Path(path).write_text(self.source(self.read(path) | {key: text}), "utf-8")


class Properties(Yaml):
    suffix = "properties"

    def source(self, texts):
        return javaproperties.dumps(texts, timestamp=False)

    def read(self, path):
        return javaproperties.loads(Path(path).read_text("utf-8"))


class Android(Yaml):
    suffix = "xml"

    def source(self, texts):
        return (
            "<resources>" + "".join(f'<string name="{k}">{text}</string>' for k, text in texts.items()) + "</resources>"
        )

    def read(self, path):
        return {each.get("name"): each.text for each in ElementTree.parse(path).getroot()}


class Xliff:
    suffix = "xliff"

    def source(self, texts):
        units = "".join(f'<trans-unit id="{key}"><source>{text}</source></trans-unit>' for key, text in texts.items())
        return f'<xliff version="1.2"><file original="app"><body>{units}</body></file></xliff>'

    def read(self, path):
        return {each.get("id"): each.findtext("target") for each in ElementTree.parse(path).iter("trans-unit")}

    def correct(self, path, key, text):
        target = (tree := ElementTree.parse(path)).find(f".//*[@id='{key}']/target")
        target.text, target.attrib = text, {"state": "translated"}
        tree.write(path, "utf-8")


KEYED = [Json(), Po(), Csv(), Xliff(), Android(), Yaml(), Properties()]
