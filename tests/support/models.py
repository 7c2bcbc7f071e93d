"""Model folders with real vocabularies and real chat templates, and no weights."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Tokenizer

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

QWEN = {
    "special": ["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
    "markers": [
        *("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"),
        *("<think>", "</think>"),
    ],
    "eos": ["<|im_end|>", "<|endoftext|>"],
}
LLAMA = {
    "special": [
        *("<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>"),
        *("<|eot_id|>", "<|eom_id|>", "<|python_tag|>"),
    ],
    "eos": ["<|eot_id|>", "<|eom_id|>"],
    "bos": "<|begin_of_text|>",
}
GLM = {
    "special": [
        *("<|endoftext|>", "[gMASK]", "<sop>"),
        *("<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"),
    ],
    "markers": [*QWEN["markers"], "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"],
    "eos": ["<|endoftext|>", "<|user|>", "<|observation|>"],
}
GEMMA = {
    "special": ["<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>"],
    "eos": ["<eos>", "<end_of_turn>"],
    "bos": "<bos>",
}
FAMILIES = {"qwen": QWEN, "smollm": QWEN, "llama": LLAMA, "glm": GLM, "gemma": GEMMA}


def package_file(package, path):
    return Path(find_spec(package).origin).parent / path


def template_source(name):
    return package_file("trl", f"chat_templates/{name}.jinja").read_text()


@cache
def _vocabulary(name):
    if name == "smol":
        return Path(hf_hub_download(SMOL, "tokenizer.json")).read_text()
    from transformers.convert_slow_tokenizer import TikTokenConverter

    ranks = package_file("qwen_agent", "utils/qwen.tiktoken")
    return TikTokenConverter(str(ranks), extra_special_tokens=[]).converted().to_str()


def make_model(folder, template="qwen3", vocabulary="smol"):
    """Write a model folder with one of TRL's templates and its family's control tokens."""
    family = next(tokens for name, tokens in FAMILIES.items() if template.startswith(name))
    tokenizer = Tokenizer.from_str(_vocabulary(vocabulary))
    tokenizer.add_special_tokens(family["special"])
    tokenizer.add_tokens([AddedToken(each, normalized=False) for each in family.get("markers", [])])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    config = {"eos_token": family["eos"][0], "bos_token": family.get("bos")}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    eos_ids = [tokenizer.token_to_id(token) for token in family["eos"]]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": eos_ids}))
    (folder / "chat_template.jinja").write_text(template_source(template))
    return folder


@cache
def tokenizer_of(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))
