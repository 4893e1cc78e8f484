"""A tiny random vision-language model as GGUF: a Llama decoder, and Gemma 3's kind of tower."""

import gguf
import numpy as np

WIDTH, SIDE, PATCH = 64, 32, 8
WORDS = "Yes No and the left right lung heart clear large small is are Say yes image".split()  # noqa: SIM905
TEMPLATE = (
    "{% for m in messages %}{{ m['role'] + ': ' + m['content'] + '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def save(folder):
    """Write both files, and return their paths. The model says only `WORDS`, and never stops."""
    draw = np.random.default_rng(0).standard_normal
    paths = folder / "tiny.gguf", folder / "mmproj-tiny.gguf"
    for path, kind, fill in zip(paths, ("llama", "clip"), (_decoder, _tower), strict=True):
        writer = gguf.GGUFWriter(path, kind)
        for name, tensor in fill(writer, lambda *shape: 0.2 * draw(shape)).items():
            writer.add_tensor(name, tensor.astype("float32"))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return paths


def _decoder(writer, random):
    words = [f"\u2581{word}" for word in WORDS]
    # SentencePiece reaches a word only through each of its beginnings.
    starts = sorted({word[:n] for word in words for n in range(1, len(word))} - set(words))
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256)), *starts, *words]
    kinds = gguf.TokenType
    types = [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * 256]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(types + [kinds.NORMAL] * (len(tokens) - len(types)))
    writer.add_chat_template(TEMPLATE)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(2)
    writer.add_head_count_kv(2)
    writer.add_layer_norm_rms_eps(1e-5)
    head = np.zeros((len(tokens), WIDTH))
    head[-len(words) :] = random(len(words), WIDTH)
    head[-len(words) :, 0] = 1
    embeddings = random(len(tokens), WIDTH)
    embeddings[:, 0] = 1  # with the head's first column, this lifts the words above all else
    square = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    tensors = {f"blk.0.{name}": random(WIDTH, WIDTH) for name in square}
    tensors["blk.0.attn_output"][0] = tensors["blk.0.ffn_down"][0] = 0
    tensors |= dict.fromkeys(("blk.0.attn_norm", "blk.0.ffn_norm"), np.ones(WIDTH))
    tensors |= {"token_embd": embeddings, "output": head, "output_norm": np.ones(WIDTH)}
    tensors["output_norm"][0] = 20
    return {f"{name}.weight": tensor for name, tensor in tensors.items()}


def _tower(writer, random):
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("gemma3")
    writer.add_vision_image_size(SIDE)
    writer.add_vision_patch_size(PATCH)
    writer.add_vision_embedding_length(WIDTH)
    writer.add_vision_feed_forward_length(2 * WIDTH)
    writer.add_vision_projection_dim(WIDTH)
    writer.add_vision_block_count(1)
    writer.add_vision_head_count(2)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
    writer.add_vision_projector_scale_factor(1)
    tensors = {f"v.blk.0.attn_{name}": random(WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    norms = ("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln", "mm.soft_emb_norm")
    tensors |= dict.fromkeys(norms, np.ones(WIDTH))
    tensors |= {
        "v.blk.0.ffn_up": random(2 * WIDTH, WIDTH),
        "v.blk.0.ffn_down": random(WIDTH, 2 * WIDTH),
        "v.patch_embd": random(WIDTH, 3, PATCH, PATCH),
        "v.position_embd": random((SIDE // PATCH) ** 2, WIDTH),
        "mm.input_projection": random(WIDTH, WIDTH),
    }
    return {f"{name}.weight": tensor for name, tensor in tensors.items()}
