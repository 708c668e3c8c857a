"""Which strings in a file of messages are values that a program reads, and no text for people."""

import re
from dataclasses import replace

from hf_lengthreward.text.markup.rewrite import has_words, is_code
from hf_lengthreward.text.markup.syntaxes import Syntax

from .document import Path, Unit, key_unit

MAX_VALUE_CHARS = 2000

_VALUE = re.compile(
    r"true|false|null|nil|undefined|TRUE|FALSE|NULL|NaN|ltr|rtl|(?i:utf-?(?:8|16))"
    r"|[-+]?[\d.]+(?:[eE][-+]?\d+|px|r?em|pt|dp|sp|vh|vw|ms)|0x[\da-fA-F]+|v\d+(?:\.\d+)+\S*|\d{4}-\d\d-\d\dT\S+"
    r"|#[\da-fA-F]{3,8}|(?:rgb|hsl)a?\([^()]*\)|(?=.*\d)[\da-fA-F-]{16,}"  # colours, hashes and UUIDs
    r"|(?:[a-z][a-z\d+.-]*://|mailto:|tel:|data:|urn:|www\.)\S+|[\w.+-]+@[\w-]+\.[\w.-]+"
    r"|(?:\.{1,2}|~|#)/\S*|/[\w.-]*[/.?]\S*|[\w./-]+\.(?:png|jpe?g|gif|svg|webp|ico|css|js|json|html?|pdf|mp[34])"
    r"|(?:application|text|image|audio|video|font)/[a-z\d.+-]+"
    r"|[A-Z][A-Z\d]*(?:_[A-Z\d]+)+|[a-z]{2,3}[-_](?:[A-Z]{2}|[A-Z][a-z]{3})"  # MAX_SIZE, pt-BR
    r"|(?:%[-_0^:]?[A-Za-z]|[\W\d_T])+"  # the patterns of strftime, and Rails' "%n %u"
)
_TOKEN = re.compile(r"/?[a-z][a-z\d]*(?:[-:/][a-z\d]+)*")
_KEY_OF_A_TOKEN = re.compile(
    r"\$?(?:id|key|slug|type|kind|icon|class|className|mode|variant|theme|layout|style|colou?r|size|align|position"
    r"|format|role|rel|target|method|lang|locale|href|url|src|path|route|component|provider|driver|adapter|env)"
    r"|\w+(?:Id|Key|Icon|Class|Mode|Type|Colou?r|Url|Path|_(?:id|key|icon|class|mode|type|colou?r|url|path))"
)
_SWITCH = re.compile(r"(?i:true|false|yes|no|on|off|none|null)")
_KEY_OF_A_SWITCH = re.compile(
    r"(?:\w*_)?(?:(?:en|dis)abled?|active|visible|hidden|required|optional|read_?[oO]nly|debug|verbose|default)"
    r"|\w+(?:En|Dis)abled|(?:is|has|can|use|show|allow|enable|disable|auto)[A-Z_-][\w-]+"
)


def message_unit(path: Path, source: str, syntax: Syntax, offset: int, raw: str = "") -> Unit:
    unit = key_unit(path, source, syntax, offset, raw)
    return replace(unit, is_value=True) if is_value(str(path[-1]) if path else "", source) else unit


def is_value(key: str, text: str) -> bool:
    if not has_words(text) or is_code(text) or (len(text) <= MAX_VALUE_CHARS and _VALUE.fullmatch(text)):
        return True
    if _SWITCH.fullmatch(text) and _KEY_OF_A_SWITCH.fullmatch(key.rpartition(".")[2]):  # under other keys, a label
        return True
    # One word in small letters may be a label too. Then it mostly repeats its key, as in "file_type": "type".
    return bool(
        _TOKEN.fullmatch(text) and _KEY_OF_A_TOKEN.fullmatch(key.rpartition(".")[2]) and text not in key.lower()
    )
