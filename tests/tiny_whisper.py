"""A tiny random Whisper with languages, tasks and timestamps. Its spectrograms have 8 bins."""

import torch
import transformers as tf

END, START, NO_TIMESTAMPS, WINDOW = 40, 41, 49, 40


def tiny_whisper():
    torch.manual_seed(0)
    sizes = {"d_model": 16, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "num_mel_bins": 8, "vocab_size": 71}
    layers = {"encoder_layers": 1, "decoder_layers": 2, "encoder_attention_heads": 2, "decoder_attention_heads": 4}
    ids = {"pad_token_id": END, "eos_token_id": END, "bos_token_id": END, "decoder_start_token_id": START}
    positions = {"max_source_positions": WINDOW // 2, "max_target_positions": 40, "scale_embedding": True}
    config = tf.WhisperConfig(**sizes, **layers, **ids, **positions, begin_suppress_tokens=None, init_std=0.4)
    model = tf.WhisperForConditionalGeneration(config).eval()
    model.generation_config = tf.GenerationConfig(
        **ids,
        lang_to_id={"<|en|>": 42, "<|de|>": 43, "<|fr|>": 44},
        task_to_id={"translate": 45, "transcribe": 46},
        is_multilingual=True,
        prev_sot_token_id=47,
        no_timestamps_token_id=NO_TIMESTAMPS,
        max_initial_timestamp_index=12,
        suppress_tokens=[
            3,
            *range(START, NO_TIMESTAMPS),
            *range(50, 58),
        ],  # a segment that ends at 0 would never move on
        begin_suppress_tokens=[5, END],
    )
    return model
