from itertools import pairwise
from unicodedata import normalize

import pytest
from icu4py.messageformat import MessageFormat

from hf_lengthreward.text.formatting import typeset
from hf_lengthreward.text.language.language import NEUTRAL, Language, Languages
from hf_lengthreward.text.language.plurals import CATEGORIES, GettextForms, categories
from hf_lengthreward.text.language.sentences import line_breaks, sentences, separator

SPELLINGS = {
    "de": ["de", "DE", "deu", "ger", "deu_Latn", ">>deu<<", "<2de>", "__de__", "German", "Deutsch", "allemand"],
    "fr": ["fr_XX", "fra_Latn", "français"],
    "pt-BR": ["pob", "pt_br", "pt_BR.UTF-8", "Brazilian Portuguese", "Portuguese (Brazil)"],
    "zh": ["zho_Hans", "cmn", "zh-Hans", "中文"],
    "zh-Hant": ["cmn_Hant", "zht", "Chinese (Traditional)"],
    "sr-Latn": ["sr@latin", "srp_Latn"],
    "is": ["Icelandic", "íslenska", "isl"],
    "ar": ["arb_Arab", "العربية"],
    "th": ["Thai", "tha"],
    "": [None, "", "none", "mul", "ROMANCE", "Polishing", "!?", "x" * 1000],
}


@pytest.mark.parametrize("tag", SPELLINGS)
def test_any_spelling_gives_one_value(tag):
    assert {Language.of(each) for each in SPELLINGS[tag]} == {Language.of(tag)} and Language.of(tag).tag == tag


def test_a_region_implies_its_script():
    assert [Language.of(code).script for code in ("zh_TW", "zh_CN", "zh")] == ["Hant", "Hans", "Hans"]
    assert [Language.of(code).direction for code in ("ar", "he", "ru", None)] == ["rtl", "rtl", "ltr", "ltr"]


def test_a_prefix_names_the_languages_that_are_not_given():
    assert Languages.of(None, "ro", "translate English to German: ") == Languages.of("en", "ro")
    assert Languages.of(prefix=">>fra<< ") == Languages.of(None, "fr")
    assert Languages.of(prefix="summarize: ") == Languages() == Languages.of_model("roa", "mul")


@pytest.mark.parametrize(
    ("code", "marked"),
    [
        ("en", "It is ver. 20 of the app.| We are in San Diego, CA.| Ask MR. Lee."),
        ("es", "No lo pude ver.| 20 personas esperaban.| Dijo que no.| Vino la Sra. Ruiz con aprox. 5 kg."),
        ("fr", "C'est un bel art.| Il vient avec Mme. Roy, env. 5 fois.| Voir art. 4."),
        ("de", "Das ist seine Art.| Es kostet ca. Zehn Euro inkl. MwSt. am 3. Mai."),
        ("it", "Mangia al tab.| 20 persone aspettano."),
        ("tr", "Bunu bana ver.| 20 kişi bekliyor.| Prof. Dr. Kaya 2. Dünya Savaşı dedi.| Gelen sen.| Evet."),
        ("ru", "Он живёт в г. Москве.| Она ушла!| Почему?"),
        ("ru", "Это 5 тыс. руб. за штуку.| Почему? спросила она."),
        ("ar", "هل أنت بخير؟| نعم أنا بخير.| شكرا."),
        ("zh", "我来了。|你好吗？|很好！"),
        ("hi", "मैं घर जा रहा हूँ।| तुम कहाँ हो?"),
        ("is", "Hann er ill.| 20 menn bíða."),
        (None, "No lo pude ver.| 20 personas esperaban.| Ask Dr. Lee or J. K. Roy."),
    ],
)
def test_each_language_ends_its_sentences_by_its_own_rules(code, marked):
    assert sentences(marked.replace("|", ""), Language.of(code)) == [part.strip() for part in marked.split("|")]


@pytest.mark.parametrize(
    ("code", "marked"),
    [
        ("th", "ฉัน|ชอบ|กิน|ข้าว|ผัด |และ|เขา|ก็|ชอบ"),
        (None, "ฉัน|ชอบ|กิน"),
        ("zh", "我|用|Linux|工|作。|好"),
        ("ja", "「は|い」|と|言っ|た。"),
        ("fr", "Il |dit : |« oui » |hier ?"),
        ("ru", "Кто-то |пришёл"),
        ("ar", "مرحبا |بك"),
    ],
)
def test_lines_break_between_words(code, marked):
    text, parts = marked.replace("|", ""), marked.split("|")
    places = [0, *line_breaks(text, Language.of(code)), len(text)]
    assert [text[start:end] for start, end in pairwise(places)] == parts


def test_only_chinese_and_japanese_have_no_space_between_sentences():
    assert [separator([], Language.of(code)) for code in ("zh", "ja", "yue", "th", "ko", "ar")] == [""] * 3 + [" "] * 3


@pytest.mark.parametrize("code", ["en", "fr", "ro", "ru", "pl", "ar", "zh", "th", "tr", "cy", "lt"])
def test_each_plural_category_has_numbers_that_icu_puts_there(code):
    message = MessageFormat("{n, plural, " + " ".join(f"{each} {{{each}}}" for each in CATEGORIES) + "}", code)
    found = categories(Language.of(code))
    assert all(message.format({"n": float(n)}) == category for category, numbers in found.items() for n in numbers)
    assert set(found) == {message.format({"n": n}) for n in (*range(300), 1e6, 0.5, 1.5)}
    assert all(GettextForms.of(Language.of(code)).numbers)


def test_the_neutral_language_assumes_nothing():
    assert (categories(NEUTRAL), GettextForms.of(NEUTRAL), NEUTRAL.upper("bilet")) == ({}, None, "BILET")
    assert [Language.of(code).has_letter("Ö") for code in ("de", "tr", "fi", None, "fr", "ru")] == [True] * 4 + [
        False
    ] * 2


def test_french_gets_a_space_inside_both_quotation_marks():
    assert typeset("Effacer «a» et « b » ?", Language.of("fr"), "") == "Effacer «\xa0a\xa0» et « b » ?"


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("text", "code"), [("한국어 문장 입니다", "ko"), ("Good night to all of you at home 한국어 문장 입니다", "")]
)
def test_the_unicode_form_does_not_change_a_texts_script(text, code, form):
    assert Language().or_by_script(normalize(form, text)).code == code
