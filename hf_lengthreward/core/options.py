"""Every option, declared once. Keywords, flags, stored configs, resume checks and the manual's table follow."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeVar

from hf_lengthreward.errors import InputError, whole_number

from .declarations import (
    LINES,
    SWITCH,
    TEXT,
    Instance,
    OneOf,
    OneOrMore,
    Option,
    Patterns,
    Real,
    Several,
    Whole,
    check_options,
    option,
    options_of,
)
from .rewards import LearnedRewards
from .scorers import (
    BeamScorer,
    GNMTScorer,
    LengthNormalizationScorer,
    LogProbScorer,
    TargetLengthScorer,
    WordRewardScorer,
)

Function = TypeVar("Function", bound=Callable[..., Any])

DEFAULT_BEAMS = 4
DEFAULT_MAX_BEAMS = 256
MAX_BEAMS = 10_000
FAST = {"beam_margin": 1.0, "merge_suffix": 2}
WARPERS = ("temperature", "top_k", "top_p", "min_p", "typical_p")
_SAMPLING: dict[str, Any] = {"exact": False, "not_in": ("generate", "tune")}  # generate() has these from Transformers
SOURCE_FIELD = "{source}"
CAP_RATIO, CAP_MARGIN = 3, 10  # where no length is given, n source tokens may have 3·n + 10 tokens of output


class Loaded:
    """A glossary or a memory that has been read already. An option takes it in place of its file."""


@dataclass(frozen=True, kw_only=True)
class Search:
    """All that decides how the engine searches. The plain fields are filled in by the entrances."""

    scorer: BeamScorer | None = None  # None: Transformers' own ranking, under the next two
    length_penalty: float = 1.0
    early_stopping: bool | str = False
    n_best: int = 1  # the search may stop once this many outputs are settled ...
    replayable: bool = False  # ... or else look at no scorer, and also find what plain generate() returns
    int8_given: bool = False  # then `fast` leaves it alone
    targets: tuple[int, ...] = ()  # each input's `target_length`, if generate() was given a list of them
    rewards: LearnedRewards | None = None  # they change the model's scores, and no rule of the search

    num_beams: int = option(
        DEFAULT_BEAMS,
        Whole(1, MAX_BEAMS),
        "the beam's width; if no config has one, the model's where that is over 1",
        "K",
        stored=True,
        per_call=True,
        setting=True,
    )
    beam_style: str = option(
        "standard",
        OneOf(("standard", "exhaustive", "competing")),
        "when a hypothesis may finish",
        stored=True,
        stop_rule=True,
    )
    patience: float = option(
        1.0,
        Real(above=0),
        "stop once P times as many hypotheses as beams have finished",
        "P",
        stored=True,
        stop_rule=True,
    )
    search_ratio: float = option(
        0.0, Real(0), "search for at least R steps for each source token", "R", stored=True, stop_rule=True
    )
    copy_guard: bool = option(False, SWITCH, "prune untranslated copies of the source", stored=True, exact=False)
    fast: bool = option(
        False,
        SWITCH,
        "the best measured beam_margin and merge_suffix, and int8 where it applies",
        stored=True,
        exact=False,
    )
    beam_margin: float | None = option(
        None, Real(0), "drop a hypothesis more than M below the best live one; 0 is off", "M", stored=True, exact=False
    )
    merge_suffix: int | None = option(
        None,
        Whole(0),
        "of hypotheses that end in the same N tokens, keep the best; 0 is off",
        "N",
        stored=True,
        exact=False,
    )
    num_beam_groups: int = option(
        1, Whole(), "split the beam into G groups that differ", "G", stored=True, exact=False, not_in=("tune",)
    )
    diversity_penalty: float = option(
        0.0, Real(0), "the cost of a token that an earlier group took", "D", stored=True, exact=False, not_in=("tune",)
    )
    max_new_tokens: int | None = option(
        None, Whole(), "cut outputs here, and not at a cap that follows the source's length", "N", setting=True
    )
    min_new_tokens: int | None = option(
        None, Whole(0), "no output ends before N tokens", "N", stored=True, setting=True
    )
    no_repeat_ngram_size: int | None = option(
        None, Whole(0), "no run of N tokens comes twice", "N", stored=True, setting=True
    )
    repetition_penalty: float | None = option(
        None, Real(above=0), "multiply a repeated token's log-probability by P", "P", stored=True, setting=True
    )
    bad_words_ids: tuple[tuple[int, ...], ...] | None = option(
        None, Several(Several(Whole(0))), "runs of tokens that never come", stored=True, setting=True, not_in=("flags",)
    )
    do_sample: bool = option(False, SWITCH, "draw each token at random; the beam then serves only repairs", **_SAMPLING)
    temperature: float | None = option(None, Real(above=0), "divide the scores by T before a draw", "T", **_SAMPLING)
    top_k: int | None = option(
        None, Whole(0), "draw among the best K tokens, else the model's number or 50; 0 is all", "K", **_SAMPLING
    )
    top_p: float | None = option(
        None, Real(above=0, maximum=1), "draw among the best tokens that add up to the probability P", "P", **_SAMPLING
    )
    min_p: float | None = option(
        None,
        Real(0, maximum=1),
        "draw among the tokens that are at least P times as likely as the best",
        "P",
        **_SAMPLING,
    )
    typical_p: float | None = option(
        None, Real(above=0, maximum=1), "draw among the most typical tokens that add up to P", "P", **_SAMPLING
    )
    seed: int | None = option(
        None, Whole(0), "draw the same samples in every run; else torch's generator decides", "N", **_SAMPLING
    )
    learned_rewards: bool | None = option(
        None, SWITCH, "use the config's rewards for each word; tune tries to learn them from 100 pairs up"
    )
    int8: bool = option(False, SWITCH, "faster, approximate matrix products on a CPU", exact=False)
    compile: bool | None = option(
        None, SWITCH, "run each step as a CUDA graph; on, unless you have other threads", decides=False
    )
    certify: bool = option(
        False, SWITCH, "widen the beam until the output is proved the best, within a budget", not_in=("tune",)
    )
    max_beams: int | None = option(
        None, Whole(1, MAX_BEAMS), f"that budget: the widest beam, else {DEFAULT_MAX_BEAMS}", "K", not_in=("tune",)
    )
    batch_size: int | None = option(
        None,
        Whole(),
        "the most sentences in a batch, else by beam and device",
        "N",
        decides=False,
        not_in=("generate",),
    )

    def __post_init__(self) -> None:
        check_options(self)
        whole_number("the number of outputs for each sentence", self.n_best, 1)
        if self.beam_style == "competing" and (self.patience != 1 or self.search_ratio):
            raise InputError("beam_style='competing' has its own stop rule: it takes no patience or search_ratio")
        if self.num_beams % self.num_beam_groups:
            raise InputError(f"num_beams={self.num_beams} cannot be split into {self.num_beam_groups} equal groups")
        if (self.num_beam_groups > 1) != (self.diversity_penalty > 0):
            raise InputError("num_beam_groups above 1 and diversity_penalty above 0 go together: give both")
        if self.int8 and self.compile:
            raise InputError("int8 and compile cannot be used together: int8 is for a CPU, and compile for a GPU")
        if not self.do_sample and (idle := [*self.sampling, *["seed"] * (self.seed is not None)]):
            raise InputError(f"{idle[0]} is for sampling, and does nothing without do_sample=True")
        if self.max_beams is not None and not self.certify:
            raise InputError("max_beams is the budget of certify=True, and does nothing without it")
        if self.certify:
            refused = [f"{name}, which can lose the best output" for name in changed(self) if not OPTIONS[name].exact]
            refused += ["more than one output for each sentence"] * (self.n_best > 1)
            refused += ["candidates for other scorers"] * self.replayable
            if refused:
                raise InputError(f"certify=True cannot be used with {refused[0]}")

    def or_fast(self, name: str) -> Any:
        """An option's value, or what `fast` sets it to if it is not given."""
        value = getattr(self, name)
        return FAST[name] if value is None and self.fast else value

    def settings(self, generation_config: Any) -> dict[str, Any]:
        """The options that Transformers carries out, as its keywords. Banned words add to the model's own."""
        given = {name: value for name, value in changed(self).items() if OPTIONS[name].setting and name != "num_beams"}
        if self.bad_words_ids:
            given["bad_words_ids"] = [*(generation_config.bad_words_ids or ()), *map(list, self.bad_words_ids)]
        return given

    @property
    def sampling(self) -> dict[str, Any]:
        """The given options that shape a sample's distribution, as Transformers' keywords."""
        return {name: value for name in WARPERS if (value := getattr(self, name)) is not None}

    @property
    def int8_wanted(self) -> bool | None:
        """None: where it applies."""
        return self.int8 or (None if self.fast and not self.int8_given else False)

    def with_one_beam(self) -> "Search":
        """A plain search of one beam, which runs the model as this one does."""
        kept = ("rewards", "fast", "int8", "int8_given", "compile", "batch_size")
        return Search(num_beams=1, **{name: getattr(self, name) for name in kept})

    @property
    def unstored_facts(self) -> dict[str, Any]:
        """What a resumed run must agree on beside the options' values: `fast` tells int8=False from no int8 at all."""
        return {"--no-int8": self.fast and self.int8_wanted is False}

    @property
    def own_rules(self) -> list[str]:
        """The options that make this another search than Transformers'."""
        return [name for name in changed(self) if OPTIONS[name].stored and not OPTIONS[name].setting]

    @property
    def prunes(self) -> bool:
        """Whether other hypotheses stay alive than in Transformers' search."""
        return any(not OPTIONS[name].exact for name in self.own_rules)

    @property
    def is_drop_in(self) -> bool:
        """Whether the result must be that of Transformers' own beam search."""
        return self.scorer is None and not self.own_rules and not self.certify

    @property
    def scorer_in_force(self) -> BeamScorer:
        return self.scorer or LengthNormalizationScorer(self.length_penalty)


@dataclass(frozen=True, kw_only=True)
class Task:
    """How texts become the model's input. `generate()` gets tokens, so it takes none of these."""

    prefix: str = option(
        "", TEXT, 'put before each source, as in "translate English to German: "', "TEXT", stored=True, per_call=True
    )
    prompt_template: str = option(
        "", LINES, "a decoder-only model's prompt, with {source} where the text goes", "TEXT", stored=True
    )
    chat: bool = option(False, SWITCH, "send the prompt as a user's message in the model's chat template", stored=True)
    stop_string: str | None = option(
        None, LINES, "where its translation ends; without chat, a line break by default", "TEXT", stored=True
    )
    source_lang: str | None = option(
        None, TEXT, "the source's language: any code or name", "CODE", per_call=True, stored=True
    )
    target_lang: str | None = option(
        None, TEXT, "the language to translate into: any code or name", "CODE", per_call=True, stored=True
    )
    bad_words: tuple[str, ...] | None = option(
        None, Several(TEXT), "words that never come, as spelled here; a config keeps them as bad_words_ids", "WORD"
    )
    split_sentences: bool | None = option(
        None,
        SWITCH,
        "translate a line's sentences one by one, and join them; on wherever faithful is",
        stored=True,
        per_beam=True,
        per_call=True,
    )
    faithful: bool | None = option(
        None,
        SWITCH,
        "keep placeholders, tags, numbers, signs, capitals and layout; on wherever the model translates",
        not_in=("tune",),
    )
    target_words: int | None = option(
        None, Whole(), "summarise each text in about N words, in whole sentences", "N", not_in=("tune",)
    )
    truncation: bool | None = option(None, SWITCH, "summarise only as much of a long text as the model takes")
    protect: Any = option(None, Patterns(), "keep what this regular expression matches", "REGEX", not_in=("tune",))
    glossary: Any = option(
        None,
        Instance(Mapping | str | PathLike | list | tuple | Loaded, "a mapping, a file or a list of mappings"),
        "terms and their translations, as CSV or TSV",
        "FILE",
        decides=False,  # its content does
        not_in=("tune",),
    )

    memory: Any = option(
        None,
        OneOrMore(Mapping | str | PathLike | Loaded, "a file, a mapping or a list of them"),
        "translations to use as they are: PO, TMX, XLIFF or a table; the first one given wins",
        "FILE",
        decides=False,  # its content does
        not_in=("tune",),
    )

    def __post_init__(self) -> None:
        check_options(self)
        if self.prompt_template and SOURCE_FIELD not in self.prompt_template:
            raise InputError(f"prompt_template must have {SOURCE_FIELD} where the text goes")


@dataclass(frozen=True, kw_only=True)
class Correction:
    """The ways to name a scorer. `tune` finds one, so it takes none of these."""

    word_reward: float | None = option(None, Real(), "add G to the log-probability for each token", "G")
    length_normalization: str | None = option(
        None, OneOf(("average", "gnmt", "none")), "divide by a power of the length"
    )
    length_penalty: float | None = option(None, Real(), "that power", "A", setting=True)
    target_length: int | None = option(None, Whole(), "write about N tokens, in whole sentences", "N")
    beam_scorer: BeamScorer | None = option(
        None, Instance(BeamScorer, "an instance of BeamScorer"), "any scorer", not_in=("flags",)
    )

    def __post_init__(self) -> None:
        check_options(self)

    def scorer(self) -> BeamScorer | None:
        """None if no scorer is named, as by `length_penalty` alone. No correction is stacked on another."""
        named: dict[str, Any] = {}
        alpha, normalization = self.length_penalty, self.length_normalization
        if self.word_reward is not None:
            named["word_reward"] = WordRewardScorer(self.word_reward)
        if self.target_length is not None:
            named["target_length"] = TargetLengthScorer(self.target_length)
        if self.beam_scorer is not None:
            named["beam_scorer"] = self.beam_scorer
        if normalization in ("average", "gnmt"):
            kind = GNMTScorer if normalization == "gnmt" else LengthNormalizationScorer
            named[f"length_normalization={normalization!r}"] = kind() if alpha is None else kind(alpha)
        else:
            if normalization == "none" and not named:
                named["length_normalization='none'"] = LogProbScorer()
            if alpha and named:
                named[f"length_penalty={alpha:g}"] = None
        if len(named) > 1:
            raise InputError(f"{' and '.join(named)} contradict each other: give one length correction")
        return next(iter(named.values()), None)


OPTIONS: dict[str, Option] = options_of(Task) | options_of(Search) | options_of(Correction)


def taken_by(entrance: str) -> dict[str, Option]:
    """The options of "generate", beside Transformers' own settings; of "Translator"; of "tune"; or of the "flags".

    "translate" is one call of a Translator.
    """
    if entrance == "translate":
        return {name: declared for name, declared in OPTIONS.items() if declared.per_call}
    settings = {name for name, declared in OPTIONS.items() if declared.setting}
    left_out = {"generate": {*options_of(Task), *settings}, "tune": {*options_of(Correction)}}.get(entrance, set())
    return {name: each for name, each in OPTIONS.items() if name not in left_out and entrance not in each.not_in}


def shows_options(entrance: str) -> Callable[[Function], Function]:
    """List the options of `entrance` in the signature of a function that takes them as `**options`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        # None leaves the choice to a config or to the model.
        defaults = {name: None if each.stored else each.default for name, each in taken_by(entrance).items()}
        added = [inspect.Parameter(name, rest.KEYWORD_ONLY, default=default) for name, default in defaults.items()]
        shown = [*own, *added] if rest.name == "options" else [*own, *added, rest]
        function.__signature__ = signature.replace(parameters=shown)  # type: ignore[attr-defined]
        return function

    return decorate


def given_options(entrance: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None. An unknown one is the mistake that it is in any other call."""
    if unknown := sorted(options.keys() - taken_by(entrance).keys()):
        raise TypeError(f"{entrance}() got an unexpected keyword argument {unknown[0]!r}")
    return {name: value for name, value in options.items() if value is not None}


def part_for(table: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that `table` declares."""
    return {name: options[name] for name in options_of(table) if name in options}


def stored_values(owner: Any, table: Any = Search) -> dict[str, Any]:
    """What `owner`, such as a config, has for the stored options of `table`."""
    return {name: getattr(owner, name) for name, declared in options_of(table).items() if declared.stored}


def changed(values: Any) -> dict[str, Any]:
    """The options of a dataclass that are not at their defaults."""
    return {
        name: getattr(values, name)
        for name, each in options_of(values).items()
        if getattr(values, name) != each.default
    }


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def changed_since(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of `now` that a resumed run has changed, with their old values. A key is a name or a flag.

    An option that the earlier release did not know was at its default. Any other fact that it lacked is not compared.
    """

    def name(key: str) -> str:
        return key.removeprefix("--").replace("-", "_")

    defaults = {"rewards": None} | {key: declared.default for key, declared in OPTIONS.items()}
    known = defaults | {name(key): before[key] for key in before}
    return {key: known[name(key)] for key in now if known.get(name(key), now[key]) != now[key]}
