"""Two requests of different shapes for each model, as its users would make them."""

import numpy as np

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def uniform(*shape):
    return RANDOM.random(shape, np.float32)


def tokens(batch, length, vocabulary=20000):
    return RANDOM.integers(1, vocabulary, (batch, length))


def padding_mask(batch, length):
    """Each row is one token shorter than the one before."""
    return (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)


def cache(names, layers, shape, is_empty=False):
    kept = slice(0 if is_empty else None)
    return {f"past_key_values.{layer}.{name}": normal(*shape)[:, :, kept] for layer in range(layers) for name in names}


def minilm(batch, length):
    ids = tokens(batch, length)
    return {"input_ids": ids, "attention_mask": padding_mask(batch, length), "token_type_ids": np.zeros_like(ids)}


def distilgpt2(batch, length, past):
    return {
        "input_ids": tokens(batch, length),
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        **cache(("key", "value"), 6, (batch, 12, past, 64)),
    }


def whisper_decoder(batch, length, past, frames):
    """Without a past, the model takes its other branch, and ignores the cache, which is empty."""
    return {
        "input_ids": tokens(batch, length),
        "encoder_hidden_states": normal(batch, frames, 384),
        "use_cache_branch": np.array([past > 0]),
        **cache(("decoder.key", "decoder.value"), 4, (batch, 6, past, 64)),
        **cache(("encoder.key", "encoder.value"), 4, (batch, 6, frames, 64), is_empty=past == 0),
    }


def piper(length):
    no_noise = np.float32([0, 1, 0])
    return {"input": tokens(1, length, 100), "input_lengths": np.array([length]), "scales": no_noise}


def blazeface(least_score):
    return {
        "input": uniform(1, 3, 128, 128),
        "max_output_boxes": np.array(10),
        "iou_threshold": np.array(0.3, np.float32),
        "score_threshold": np.array(least_score, np.float32),
    }


def silero(batch):
    return {"input": normal(batch, 576) / 10, "state": normal(2, batch, 128) / 10, "sr": np.array(16000)}


REQUESTS = {
    "minilm": [minilm(2, 12), minilm(3, 5)],
    "distilgpt2": [distilgpt2(2, 1, past=7), distilgpt2(1, 5, past=0)],
    "vit": [{"pixel_values": normal(batch, 3, 224, 224)} for batch in (1, 2)],
    "detr": [{"pixel_values": normal(1, 3, 96, 128)}, {"pixel_values": normal(2, 3, 70, 64)}],
    "whisper_encoder": [{"input_features": normal(batch, 80, 3000)} for batch in (1, 2)],
    "whisper_decoder": [whisper_decoder(2, 1, past=4, frames=50), whisper_decoder(1, 4, past=0, frames=30)],
    "piper": [piper(9), piper(4)],
    "mask_rcnn": [{"image": uniform(3, 60, 80)}, {"image": uniform(3, 90, 50)}],
    "basic_pitch": [{"serving_default_input_2:0": normal(batch, 43844, 1) / 10} for batch in (1, 2)],
    "blazeface_front_e2e": [blazeface(0.01), blazeface(0.99)],
    "ppocr_number_rec": [{"x": uniform(1, 3, 32, 100)}, {"x": uniform(2, 3, 32, 24)}],
    "silero_vad_16k_op15": [silero(1), silero(3)],
    "yunet_n_dynamic": [{"input": uniform(2, 3, 64, 96) * 255}, {"input": uniform(1, 3, 32, 32) * 255}],
}
