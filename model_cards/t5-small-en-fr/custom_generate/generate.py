# Written by hf-lengthreward, and written again whenever the config is saved.
from hf_lengthreward.hub import generate_with_config

CONFIG = {'format_version': 1,
 'scorer': {'name': 'word_reward', 'reward': 0.39},
 'num_beams': 4,
 'beam_style': 'standard',
 'patience': 1.0,
 'search_ratio': 1.6,
 'copy_guard': False,
 'prefix': 'translate English to French: ',
 'source_lang': 'en',
 'target_lang': 'fr',
 'tunings': [{'num_beams': 4,
              'scorer': {'name': 'word_reward', 'reward': 0.39},
              'search_ratio': 1.6,
              'method': 'perceptron',
              'model': 'google-t5/t5-small',
              'revision': 'df1b051c49625cf57a3d0d8d3863ed4d13564fe4',
              'data_fingerprint': 'b54ef0153aeb9a93',
              'sentences': 40,
              'scores': {'none': {'bleu': 25.82105114353207,
                                  'chrf': 54.73873297495108,
                                  'length_ratio': 0.9744758432087511,
                                  'empty': 0,
                                  'cut': 0},
                         'plain': {'bleu': 25.892764031770685,
                                   'chrf': 54.32083999197283,
                                   'length_ratio': 0.9845031905195989,
                                   'empty': 0,
                                   'cut': 0},
                         'tuned': {'bleu': 25.66583923410802,
                                   'chrf': 54.2532079665077,
                                   'length_ratio': 0.9963536918869644,
                                   'empty': 0,
                                   'cut': 0}},
              'signature': 'nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:2.6.0'}]}


def generate(*args, model, **kwargs):
    return generate_with_config(CONFIG, model, *args, **kwargs)
