# Written by hf-lengthreward, and written again whenever the config is saved.
from hf_lengthreward.hub import generate_with_config

CONFIG = {
    "format_version": 2,
    "scorer": {"name": "word_reward", "reward": 1.0},
    "num_beams": 4,
    "prefix": "translate English to Romanian: ",
    "prompt_template": "",
    "chat": False,
    "stop_string": None,
    "source_lang": None,
    "target_lang": "ro",
    "split_sentences": False,
    "beam_style": "standard",
    "patience": 1.0,
    "search_ratio": 1.1,
    "copy_guard": False,
    "fast": False,
    "beam_margin": 4.0,
    "merge_suffix": None,
    "num_beam_groups": 1,
    "diversity_penalty": 0.0,
    "min_new_tokens": None,
    "no_repeat_ngram_size": None,
    "repetition_penalty": None,
    "bad_words_ids": None,
    "tunings": [
        {
            "num_beams": 4,
            "scorer": {"name": "word_reward", "reward": 1.0},
            "split_sentences": False,
            "beam_style": "standard",
            "patience": 1.0,
            "search_ratio": 1.1,
            "copy_guard": False,
            "fast": False,
            "beam_margin": 4.0,
            "merge_suffix": None,
            "num_beam_groups": 1,
            "diversity_penalty": 0.0,
            "min_new_tokens": None,
            "no_repeat_ngram_size": None,
            "repetition_penalty": None,
            "bad_words_ids": None,
            "method": "perceptron",
            "model": "google-t5/t5-small",
            "revision": "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
            "data_fingerprint": "db040c17b2865e2a",
            "sentences": 6,
            "scores": {
                "none": {"length_ratio": 0.8888888888888888, "empty": 0, "cut": 0},
                "plain": {"length_ratio": 0.8888888888888888, "empty": 0, "cut": 0},
                "search": {"length_ratio": 0.8888888888888888, "empty": 0, "cut": 0},
                "tuned": {"length_ratio": 0.9166666666666666, "empty": 0, "cut": 0},
            },
            "signature": "",
            "weights": "float32:60cf415e",
            "tuned_scorer": {"name": "word_reward", "reward": 1.0},
            "verdict": "Ship beam 4 with beam_margin=4.0 and word reward 1.000: the length ratio is 0.92, "
            "for 1.1 asked, which no score overrules.",
            "unsplit": None,
        }
    ],
}


def generate(*args, model, **kwargs):
    return generate_with_config(CONFIG, model, *args, **kwargs)
