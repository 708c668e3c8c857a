"""What `faithful` does for each language, and for markup that is not HTML."""

import pytest

from hf_lengthreward.text.terms import Glossary, find_terms


def bracket(source):
    return f"«{source}»"


@pytest.mark.parametrize(
    ("target", "source", "output", "expected"),
    [
        ("fr", "Why? Go!", "Pourquoi?", "Pourquoi\xa0? Pourquoi\xa0?"),
        ("fr", "Note: at 10:30", "Note: à 10:30; vite", "Note\xa0: à 10:30\xa0; vite"),
        ("fr", "Why?", "Pourquoi ?", "Pourquoi ?"),
        ("fr", "See https://a.org/?b=c;", "Voir X1;", "Voir https://a.org/?b=c\xa0;"),
        ("fr-CA", "Note: why?", "Note: pourquoi?", "Note\xa0: pourquoi?"),
        ("de", "Why?", "Warum?", "Warum?"),
        (None, "Why?", "Pourquoi?", "Pourquoi?"),
        ("ro", "Thanks, Şahin", "Mulţumesc şi ţie, Şahin", "Mulțumesc și ție, Şahin"),
        ("tr", "Now", "şimdi", "şimdi"),
        ("tr", "ONE TICKET", "Bir bilet, ılık", "BİR BİLET, ILIK"),
        ("tr", "THE FILM OF LINUX", "Linux filmi", "LINUX FİLMİ"),
        ("de", "ONE TICKET", "Ein Billett", "EIN BILLETT"),
        ("el", "THE ROAD", "Ο δρόμος", "Ο ΔΡΟΜΟΣ"),
        ("fr", "the water is cold.", "L'eau est froide.", "l'eau est froide."),
        ("ru", "the water is cold.", "Вода холодная.", "вода холодная."),
        ("tr", "good morning to you.", "İyi sabahlar.", "iyi sabahlar."),
        ("de", "water is cold.", "Wasser ist kalt.", "Wasser ist kalt."),
        ("fr", "it is Anna who won.", "Anna a gagné.", "Anna a gagné."),
    ],
)
def test_an_output_follows_its_own_languages_rules_and_no_others(scripted, target, source, output, expected):
    assert scripted(lambda _: output, faithful=True, prefix="x", target_lang=target)([source]) == [expected]


@pytest.mark.parametrize(
    ("language", "source", "read"),
    [
        ("en", "the price is high.", "The price is high."),
        ("en", "save changes", "save changes"),
        ("en", "iPhones are dear now.", "iPhones are dear now."),
        ("tr", "iyi bir gün.", "İyi bir gün."),
        ("tr", "ILIK BİR GÜN", "Ilık bir gün"),
        ("tr", "%10 indirim", "%10 indirim"),
        ("es", "%d nuevos mensajes", "X1 nuevos mensajes"),
    ],
)
def test_the_model_reads_the_source_by_that_languages_rules(scripted, monkeypatch, language, source, read):
    seen = []
    translator = scripted(
        lambda text: seen.append(text) or text, faithful=True, prefix="", source_lang=language, target_lang=language
    )
    monkeypatch.setattr(translator._codec, "costs", lambda words: [not word.islower() for word in words])
    assert (translator([source]), seen) == ([source], [read])


@pytest.mark.parametrize(
    "first", ["Sie sagte: „Es ist zu.", "Sie sagte: „Es ist zu.“", 'Sie sagte: "Es ist zu".', "Sie sagte: Es ist zu."]
)
@pytest.mark.parametrize("last", ["Komm morgen.", "Komm morgen.“", "„Komm morgen.“", '"Komm morgen."'])
@pytest.mark.parametrize("marks", ['""', "“”", "''", "«»"])
def test_a_quotation_of_several_sentences_gets_one_pair_of_marks(scripted, first, last, marks):
    answers = {"She": first, "Wai": "„Warte.“", "Com": last}
    translator = scripted(lambda source: answers[source[:3]], faithful=True, prefix="", target_lang="de")
    source = "She said, {}It is shut. Wait. Come tomorrow.{}".format(*marks)
    assert translator([source]) == ["Sie sagte: „Es ist zu. Warte. Komm morgen.“"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("See~\\cite[p. 3]{a,b} and $x^2$ or \\LaTeX now", "«See~\\cite[p. 3]{a,b} and $x^2$ or \\LaTeX now»"),
        ("Old.\\footnote{Sold in \\ref{a}.} New.", "«Old.»\\footnote{«Sold in \\ref{a}.»} «New.»"),
        ("\\section{The end}", "\\section{«The end»}"),
        ("\\item \\textbf{One \\cite{a} two}", "\\item \\textbf{«One \\cite{a} two»}"),
        (":param int size: The width.\n:type size: int", ":param int size: «The width.»\n:type size: int"),
        ("  :returns: The :class:`Window`.", "  :returns: «The :class:`Window`.»"),
        (".. note:: Full.\n.. image:: a b.png\n.. _label:", ".. note:: «Full.»\n.. image:: a b.png\n.. _label:"),
        ("[my guide]: ./docs/a.md\n[^1]: A note.", "[my guide]: ./docs/a.md\n[^1]: «A note.»"),
        ("[Music]: loud drums", "«[Music]: loud drums»"),
        ("[the prices][]", "[«the prices»][the prices]"),
        ("[note by=Ann]One. Two.[/note]", "[note by=Ann]«One.» «Two.»[/note]"),
        ("[url=https://a.org]Home[/url]", "[url=https://a.org]«Home»[/url]"),
        ("No cats | one cat | {n} cats", "«No cats» | «one cat» | «{n} cats»"),
        ("{0} None|[1,19] Some|[20,*] Many", "{0} «None»|[1,19] «Some»|[20,*] «Many»"),
        ("One apple.|Apples of |project| here", "«One apple.»|«Apples of |project| here»"),
        ("If a<b and c>d", "«If a<b and c>d»"),
    ],
)
def test_markup_stays_and_its_prose_is_translated(any_scripted, source, expected):
    assert any_scripted(bracket, faithful=True, source_lang="en")([source]) == [expected]


@pytest.mark.parametrize(
    ("source", "read", "expected"),
    [("Don\\'t go", "Don't go", 'C\\\'est \\"X\\"'), ('Say \\"no\\"', 'Say "no"', 'C\'est \\"X\\"')],
)
def test_an_escaped_mark_is_read_plainly_and_written_escaped(any_scripted, source, read, expected):
    assert any_scripted({read: 'C\'est "X"'}.get, faithful=True)([source]) == [expected]


def test_a_term_can_be_limited_to_whole_messages():
    glossary = Glossary.of({"^Cancel$": "Abbrechen", "cancel": "kündigen", "^Sign in$": "Anmelden"})
    texts = ["Cancel", " cancel… ", "Cancel your subscription.", "Sign in:", "Sign in now"]
    found = [[match.allowed[0] for match in find_terms([glossary], text)] for text in texts]
    assert found == [["Abbrechen"], ["Abbrechen"], ["kündigen"], ["Anmelden"], []]


def test_progress_is_not_complete_while_a_repair_runs(scripted):
    done, seen_by_repair = [], []

    def script(source):
        if "X1" in source:
            seen_by_repair.append(sum(done))
        return source.replace("77", "7")

    scripted(script, faithful=True).translate(["Take 77", "Go", "Stop"], on_progress=done.append)
    assert (seen_by_repair, sum(done)) == ([2], 3)
