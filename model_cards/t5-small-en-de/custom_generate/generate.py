# Written by hf-lengthreward, and written again whenever the config is saved.
from hf_lengthreward.hub import generate_with_config

CONFIG = {'format_version': 1,
 'scorer': {'name': 'word_reward', 'reward': 0.2},
 'num_beams': 4,
 'beam_style': 'standard',
 'patience': 1.0,
 'search_ratio': 1.35,
 'copy_guard': False,
 'prefix': 'translate English to German: ',
 'source_lang': 'en',
 'target_lang': 'de',
 'tunings': [{'num_beams': 4,
              'scorer': {'name': 'word_reward', 'reward': 0.2},
              'search_ratio': 1.35,
              'method': 'perceptron',
              'model': 'google-t5/t5-small',
              'revision': 'df1b051c49625cf57a3d0d8d3863ed4d13564fe4',
              'data_fingerprint': 'cb563adc5761c3bf',
              'sentences': 125,
              'scores': {'none': {'bleu': 25.789427974678432,
                                  'chrf': 55.96768257186543,
                                  'length_ratio': 0.9909502262443439,
                                  'empty': 0,
                                  'cut': 0},
                         'plain': {'bleu': 25.79805394458664,
                                   'chrf': 56.576436219403845,
                                   'length_ratio': 1.0084033613445378,
                                   'empty': 0,
                                   'cut': 0},
                         'tuned': {'bleu': 25.64230037688664,
                                   'chrf': 56.13398637752408,
                                   'length_ratio': 0.997737556561086,
                                   'empty': 0,
                                   'cut': 0}},
              'signature': 'nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:2.6.0'}]}


def generate(*args, model, **kwargs):
    return generate_with_config(CONFIG, model, *args, **kwargs)
