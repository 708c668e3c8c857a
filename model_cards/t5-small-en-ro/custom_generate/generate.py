# Written by hf-lengthreward, and written again whenever the config is saved.
from hf_lengthreward.hub import generate_with_config

CONFIG = {'format_version': 1,
 'scorer': {'name': 'word_reward', 'reward': 1.02},
 'num_beams': 4,
 'beam_style': 'standard',
 'patience': 1.0,
 'search_ratio': 1.48,
 'copy_guard': False,
 'prefix': 'translate English to Romanian: ',
 'source_lang': 'en',
 'target_lang': 'ro',
 'tunings': [{'num_beams': 4,
              'scorer': {'name': 'word_reward', 'reward': 1.02},
              'search_ratio': 1.48,
              'method': 'perceptron',
              'model': 'google-t5/t5-small',
              'revision': 'df1b051c49625cf57a3d0d8d3863ed4d13564fe4',
              'data_fingerprint': '15f0fb81ee2510cf',
              'sentences': 40,
              'scores': {'none': {'bleu': 25.91260984081152,
                                  'chrf': 54.23589840089063,
                                  'length_ratio': 0.947606142728094,
                                  'empty': 0,
                                  'cut': 0},
                         'plain': {'bleu': 27.240404259158453,
                                   'chrf': 55.65410832380958,
                                   'length_ratio': 0.96386630532972,
                                   'empty': 0,
                                   'cut': 0},
                         'tuned': {'bleu': 27.38265024487216,
                                   'chrf': 55.846009838248534,
                                   'length_ratio': 1.003613369467028,
                                   'empty': 0,
                                   'cut': 0}},
              'signature': 'nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:2.6.0'}]}


def generate(*args, model, **kwargs):
    return generate_with_config(CONFIG, model, *args, **kwargs)
