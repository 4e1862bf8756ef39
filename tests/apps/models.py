"""Moves a generated language model between a file, the host and the GPU: models.py NAME.

Its last line has the result and the time of each phase, for tests/bench/run.py.
"""

import argparse
import contextlib
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

# The shape of a Llama with 0.6 billion weights, which take 1.2 GB.
LAYERS = 10
WIDTH = 2048
HIDDEN_WIDTH = 5632
HEADS = 32
KEY_HEADS = 4
TOKENS = 32_000
NEW_TOKENS = 8

Figures = dict[str, float]


@contextlib.contextmanager
def timed(figures: Figures, phase: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    figures[phase] = (time.perf_counter() - start) * 1e6


def hugging_face(folder: Path, figures: Figures) -> str:
    """Saves a model from the GPU, loads it again, and generates with its weights offloaded to the host."""
    import accelerate
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=TOKENS,
        hidden_size=WIDTH,
        intermediate_size=HIDDEN_WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        num_key_value_heads=KEY_HEADS,
    )
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        prompt = torch.arange(3, 19)[None]
    # This loads the kernels.
    model.generate(prompt, max_new_tokens=2, do_sample=False)
    with timed(figures, "save"):
        model.save_pretrained(folder)
    with timed(figures, "load"):
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16, device_map="cuda")
        torch.cuda.synchronize()
    with timed(figures, "to the CPU"):
        model.to("cpu")
    accelerate.cpu_offload(model, execution_device=torch.device("cuda"))
    with timed(figures, "offloaded steps"):
        return str(model.generate(prompt, max_new_tokens=NEW_TOKENS, do_sample=False).tolist())


def write_gguf(path: Path) -> None:
    import gguf
    import numpy as np

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(256)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN_WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    tokens = dict.fromkeys(["<unk>", "<s>", "</s>"], gguf.TokenType.CONTROL)
    tokens |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    tokens |= {f"[{number}]": gguf.TokenType.NORMAL for number in range(len(tokens), TOKENS)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))

    key_width = WIDTH // HEADS * KEY_HEADS
    layer = {"attn_q": (WIDTH, WIDTH), "attn_k": (key_width, WIDTH), "attn_v": (key_width, WIDTH)}
    layer |= {"attn_output": (WIDTH, WIDTH), "ffn_gate": (HIDDEN_WIDTH, WIDTH), "ffn_up": (HIDDEN_WIDTH, WIDTH)}
    layer |= {"ffn_down": (WIDTH, HIDDEN_WIDTH)}
    matrices = {"token_embd": (TOKENS, WIDTH), "output": (TOKENS, WIDTH)}
    matrices |= {f"blk.{number}.{name}": shape for number in range(LAYERS) for name, shape in layer.items()}
    # Drawing every weight would take longer than the load. The matrices are windows on one run of numbers.
    weights = (np.random.default_rng(0).random(TOKENS * WIDTH + len(matrices), np.float32) - 0.5) / 16
    halves = weights.astype(np.float16)
    for start, (name, (rows, columns)) in enumerate(matrices.items()):
        writer.add_tensor(f"{name}.weight", halves[start : start + rows * columns].reshape(rows, columns))
    for name in ["output", *(f"blk.{number}.{part}" for number in range(LAYERS) for part in ("attn", "ffn"))]:
        writer.add_tensor(f"{name}_norm.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp(folder: Path, figures: Figures) -> str:
    """llama.cpp maps a file, uploads its layers and generates a few tokens."""
    write_gguf(folder / "model.gguf")
    command = ["llama-simple", "-m", str(folder / "model.gguf"), "-n", str(NEW_TOKENS), "Hello"]
    with timed(figures, "llama-simple"):
        run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    [milliseconds] = re.findall(r"load time = *([\d.]+) ms", run.stderr)
    figures["load"] = float(milliseconds) * 1e3
    return run.stdout


def main() -> None:
    loads = {"hugging-face": hugging_face, "llama-cpp": llama_cpp}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=loads)
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        result = loads[parser.parse_args().name](Path(folder), figures)
    print(json.dumps({"result": result, "figures": figures}))


if __name__ == "__main__":
    main()
