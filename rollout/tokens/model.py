"""A model's vocabulary, chat template and stop tokens, read without its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from tokenizers import Tokenizer

from rollout.records.errors import InvalidInput
from rollout.tokens.template import ChatTemplate
from rollout.tokens.vocabulary import Vocabulary

FILES = ["tokenizer.json", "tokenizer_config.json", "generation_config.json", "chat_template.jinja"]


@dataclass(frozen=True, eq=False)
class ChatModel:
    vocabulary: Vocabulary
    template: ChatTemplate
    eos_ids: frozenset[int]


def load_chat_model(model: str, chat_template: Path | None = None) -> ChatModel:
    """`model` is a folder or a name on the Hugging Face Hub."""
    folder = Path(model) if Path(model).is_dir() else _download(model)
    try:
        config = _read_json(folder / "tokenizer_config.json")
        template_file = chat_template or folder / "chat_template.jinja"
        source = config.get("chat_template")
        if chat_template or template_file.exists():
            source = template_file.read_text(encoding="utf-8-sig")
        if isinstance(source, list):
            named = {each["name"]: each["template"] for each in source}
            source = named.get("tool_use") or named.get("default")
        if not source:
            raise InvalidInput(f"{model} has no chat template; give one with --chat-template FILE")
        vocabulary = Vocabulary((folder / "tokenizer.json").read_bytes(), source)
        declared = _read_json(folder / "generation_config.json").get("eos_token_id")
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read the tokenizer of {model}: {error}") from error
    special = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in config.items()
        if name.endswith("_token") and isinstance(token, str | dict)
    }
    eos_ids = declared if isinstance(declared, list) else [declared]
    eos_ids.append(vocabulary.control_ids.get(special.get("eos_token", "")))
    known = frozenset(each for each in eos_ids if each is not None)
    return ChatModel(vocabulary, ChatTemplate(source, special), known)


def token_ids_of(model: str) -> dict[str, int]:
    """The model's vocabulary, read without its template."""
    folder = Path(model) if Path(model).is_dir() else _download(model)
    try:
        return dict(Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab())
    except Exception as error:  # tokenizers raises nothing narrower
        raise InvalidInput(f"cannot read the tokenizer of {model}: {error}") from error


def _download(model: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        return Path(snapshot_download(model, allow_patterns=FILES))
    except Exception as error:  # the Hub's errors have no common base
        raise InvalidInput(f"{model} is not a folder, nor a model on the Hub: {error}") from error


def _read_json(path: Path) -> dict[str, Any]:
    return dict(orjson.loads(path.read_bytes())) if path.exists() else {}
