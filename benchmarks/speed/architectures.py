"""Real architectures at a fraction of their size."""

import transformers


def llama(layers: int, shrink: int):
    """Llama 3.1 8B's layers, with their widths divided."""
    return transformers.LlamaConfig(
        num_hidden_layers=layers,
        vocab_size=max(128256 // shrink**2, 256),
        hidden_size=max(4096 // shrink, 64),
        intermediate_size=max(14336 // shrink // 64 * 64, 128),
        num_attention_heads=max(32 // shrink, 4),
        num_key_value_heads=max(8 // shrink, 2),
        max_position_embeddings=131072,
    )


def gemma(layers: int, shrink: int):
    """Gemma 4 31B's two kinds of layer. Halved, it keeps the real head sizes and window."""
    rest = shrink // 2
    return transformers.Gemma4TextConfig(
        num_hidden_layers=layers,
        vocab_size=max(4096 // rest, 256),
        hidden_size=max(1024 // rest, 64),
        intermediate_size=max(4096 // rest, 128),
        num_attention_heads=8,
        num_key_value_heads=4,
        num_global_key_value_heads=1,
        head_dim=256 // rest,
        global_head_dim=512 // rest,
        layer_types=["sliding_attention"] * (layers - 1) + ["full_attention"],
        sliding_window=1024 // rest,
        attention_k_eq_v=True,
        hidden_size_per_layer_input=0,
        final_logit_softcapping=30.0,
    )
