"""The repairs, the cheapest first.

Each is a function of an attempt, all the attempts of its line, and the call. It returns nothing if it does not apply,
or else what to search in place of the attempt: `[attempt.again(...)]`, or several for parts of its piece. It is used
once for a piece, and its result is kept if that does less harm. It must decide alike on every rank.
"""

from collections.abc import Callable, Sequence

from ..attempts import Attempt
from ..call import Call
from .cap import raise_the_cap
from .forced_phrases import force_phrases
from .limit import search_wider, search_widest
from .no_unknown import ban_the_unknown_token
from .parts import translate_around
from .silence import ban_an_early_end
from .stand_ins import add_stand_ins, change_stand_ins
from .terms import force_whole_words, hide_terms, write_all_terms_in, write_terms_in

REPAIRS: list[Callable[[Attempt, Sequence[Attempt], Call], Sequence[Attempt]]] = [
    raise_the_cap,
    ban_an_early_end,
    write_terms_in,
    write_all_terms_in,
    add_stand_ins,
    change_stand_ins,
    ban_the_unknown_token,
    force_phrases,
    force_whole_words,
    hide_terms,
    translate_around,
    search_wider,
    search_widest,
]
