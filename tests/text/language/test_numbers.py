import pytest

from hf_lengthreward.text.language.language import NEUTRAL, Language, Languages
from hf_lengthreward.text.language.numbers import changed_amounts, changes_currency, invented_numbers, missing_numbers


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("1,000 people", "1.000 Menschen"),
        ("1,234,567.50", "1\u202f234\u202f567,5"),
        ("12,50,000", "1250000"),
        ("2.5 kg", "2,5 kg"),
        ("at 3 pm", "um 15 Uhr"),
        ("at 3:30 p.m.", "à 15 h 30"),
        ("at 10:00", "um 10 Uhr"),
        ("at 12 am", "um 0 Uhr"),
        ("at 9.45", "um 9:45"),
        ("on 05/03/2021", "am 3.5.2021"),
        ("the 1990s", "les années 90"),
        ("the 21st", "der 21."),
        ("¾ cup", "3/4 Tasse"),
        ("10⁶", "10^6"),
        ("25 m²", "25 m2"),
        ("-5 degrees", "−5 Grad"),
        ("pages 5-7", "Seiten 5 bis 7"),
        ("2024", "٢٠٢٤"),
        ("1.5 million", "150万"),
        ("in 2019, 300 came", "2019 300 kamen"),
    ],
)
def test_another_form_of_a_number_is_no_loss(source, output):
    assert list(missing_numbers(source, output, NEUTRAL)) == []


@pytest.mark.parametrize(
    ("source", "output", "lost"),
    [
        ("1.5 kg", "15 kg", "1.5"),
        ("1,000 people", "100 Menschen", "1,000"),
        ("1 000 000 cars", "1 000 Autos", "1 000 000"),
        ("15 cars", "15 000 Autos", "15"),
        ("100 people", "10 Menschen", "100"),
        ("5 cats and 7 dogs", "Katzen und 7 Hunde", "5"),
        ("10⁶ cells", "106 Zellen", "10⁶"),
        ("¾ cup", "34 Tasse", "¾"),
        ("at 3 pm", "um 16 Uhr", "3"),
        ("It is -5 outside", "Draußen sind 5", "-5"),
        ("code 000111", "Code 00111", "000111"),
        ("7" * 5000, "7" * 4999, "7" * 5000),
    ],
    ids=lambda value: value[:20],
)
def test_a_lost_or_changed_number_is_found(source, output, lost):
    assert [source[start:end] for start, end in missing_numbers(source, output, NEUTRAL)] == [lost]


MINUS = {
    "ru": "минус 5",
    "tr": "eksi 5",
    "zh": "零下5",
    "ja": "マイナス5",
    "ar": "ناقص ٥",
    "th": "ลบ 5",
    "is": "mínus 5",
}
MINUS |= {"es": "5 bajo cero"}


@pytest.mark.parametrize("code", MINUS)
def test_each_language_has_its_own_word_for_minus(code):
    def lost(output, language):
        return list(missing_numbers("It is -5.", output, language))

    assert lost(MINUS[code], Language.of(code)) == lost(MINUS[code], NEUTRAL) == []
    assert lost("moins 5", Language.of(code)) == [(6, 8)]


@pytest.mark.parametrize(
    ("languages", "source", "output", "invented"),
    [
        ("en de", "We meet on Friday.", "Wir treffen uns am 7. September.", ["7"]),
        ("en de", "It is on 7 May.", "Es ist am 7. Juni.", ["7"]),
        ("en de", "It is on Sept. 7.", "Es ist am 7.9., dem 7. September.", []),
        ("en de", "On 09/07/2020.", "Am 7. September 2020.", []),
        ("en fr", "Twenty-five came at noon, the third time.", "25 sont venus à 12 h, la 3e fois.", []),
        ("en fr", "It cost 2 million at 3 pm.", "Cela a coûté 2 000 000 à 15 h.", []),
        ("ru en", "Пришли двадцать человек.", "20 people came, and 5 left.", ["5"]),
        ("zh en", "来了二十个人。", "20 people came, and 5 left.", ["5"]),
        ("tr ar", "Yirmi kişi geldi.", "جاء ٢٠ شخصا و ٥", ["٥"]),
        ("? ?", "Vinieron veinte.", "20 came, and 17 left.", ["17"]),
    ],
)
def test_a_number_or_date_that_the_source_lacks_is_found(languages, source, output, invented):
    found = invented_numbers(output, source, Languages.of(*languages.split()))
    assert [output[start:end] for start, end in found] == invented


@pytest.mark.parametrize(
    ("target", "source", "output", "changed"),
    [
        ("de", "It costs 5 dollars.", "Es kostet 5 Euro.", True),
        ("de", "It costs $5.", "Es kostet 5 €.", True),
        ("de", "It costs $5.", "Es kostet 5 Pfund.", True),
        ("de", "It costs £5 in Europe.", "Es kostet 5 Pfund in Europa.", False),
        ("de", "Ron will try $5.", "Es kostet 5 US-Dollar.", False),
        ("fr", "He lost 5 pounds.", "Il a perdu 5 kilos.", False),
        ("ru", "It costs 5 euros.", "Это стоит 5 долларов.", True),
        ("ru", "It costs 5 GBP.", "Это стоит 5 фунтов.", False),
        ("zh", "It costs $5.", "价格是5欧元。", True),
        ("zh", "It costs $5.", "价格是5美元。", False),
        ("ar", "It costs €5.", "السعر 5 دولار", True),
    ],
)
def test_a_changed_currency_is_found(target, source, output, changed):
    assert changes_currency(source, Language.of("en"), output, Language.of(target)) == changed


@pytest.mark.parametrize(
    ("target", "source", "output", "changed"),
    [
        ("de", "It is €3.1bn ($3.6bn).", "Es sind 3,1 Mrd. Euro (3.6Mrd. Euro).", ["$3.6bn"]),
        ("de", "It is €3.1bn ($3.6bn).", "Es sind 3,1 Mrd. Euro (3,6 Mrd. US-Dollar).", []),
        ("de", "It costs $20 or £15.", "Es kostet 20 oder 15 Pfund.", ["$20"]),
        ("de", "It costs $20 or £15.", "Es kostet 20 £ oder 15 $.", ["$20", "£15"]),
        ("de", "It costs $20 or £15.", "Es kostet 15 £ 20 $.", []),
        ("de", "From $20 to $30, or £30.", "Von 20 bis 30 Dollar oder 30 Pfund.", []),
        ("fr", "Pay 5 million dollars or EUR 4.", "Payez 5 millions d'euros ou 4 $.", ["5 million dollars", "EUR 4"]),
        ("fr", "Pay $2m or £1m.", "Payez 2 000 000 de dollars ou 1 million de livres.", []),
        ("zh", "It costs $5 or €4.", "价格是5欧元或4美元。", ["$5", "€4"]),
    ],
)
def test_each_amount_keeps_its_own_currency(target, source, output, changed):
    found = changed_amounts(source, output, Languages.of("en", target))
    assert [source[start:end] for start, end in found] == changed
