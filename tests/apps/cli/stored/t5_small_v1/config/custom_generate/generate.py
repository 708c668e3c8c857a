# Written by hf-lengthreward, and written again whenever the config is saved.
from hf_lengthreward.hub import generate_with_config

CONFIG = {
    "format_version": 1,
    "scorer": {"name": "word_reward", "reward": 0.0335},
    "num_beams": 4,
    "beam_style": "standard",
    "patience": 1.5,
    "search_ratio": 0.75,
    "copy_guard": False,
    "prefix": "translate English to German: ",
    "source_lang": None,
    "target_lang": None,
    "tunings": [
        {
            "num_beams": 4,
            "scorer": {"name": "word_reward", "reward": 0.0335},
            "search_ratio": 0.75,
            "method": "perceptron",
            "model": "google-t5/t5-small",
            "revision": "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
            "data_fingerprint": "176fe326f5bb17bc",
            "sentences": 6,
            "scores": {
                "none": {
                    "bleu": 77.28642271365395,
                    "chrf": 89.20681431768158,
                    "length_ratio": 1.0,
                    "empty": 0,
                    "cut": 0,
                },
                "plain": {
                    "bleu": 70.57554086092416,
                    "chrf": 82.8036086225336,
                    "length_ratio": 1.0277777777777777,
                    "empty": 0,
                    "cut": 0,
                },
                "search": {
                    "bleu": 70.57554086092416,
                    "chrf": 82.8036086225336,
                    "length_ratio": 1.0277777777777777,
                    "empty": 0,
                    "cut": 0,
                },
                "tuned": {
                    "bleu": 77.28642271365395,
                    "chrf": 89.20681431768158,
                    "length_ratio": 1.0,
                    "empty": 0,
                    "cut": 0,
                },
            },
            "signature": "nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:2.6.0",
            "beam_style": "standard",
            "patience": 1.5,
            "copy_guard": False,
            "weights": "float32:60cf415e",
        }
    ],
}


def generate(*args, model, **kwargs):
    return generate_with_config(CONFIG, model, *args, **kwargs)
