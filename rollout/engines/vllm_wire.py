"""The parts of vLLM's replies that we read."""

from msgspec import Struct


class Candidate(Struct, gc=False):
    logprob: float


class Logprobs(Struct):
    content: list[Candidate] = []


class WeightSpan(Struct):
    version: str
    start: int
    end: int


class Choice(Struct):
    finish_reason: str | None
    token_ids: list[int] | None = None
    logprobs: Logprobs | None = None
    weight_versions: list[WeightSpan] | None = None
    sampling_mask: list[list[int]] | None = None
    routed_experts: bytes | None = None  # a .npy file, in base64


class Generated(Struct):
    choices: tuple[Choice]
    prompt_logprobs: list[dict[int, Candidate] | None] | None = None


class Alternative(Struct):
    token_id: int
    logprob: float


class Position(Alternative):
    top_logprobs: list[Alternative] = []


class Positions(Struct):
    content: tuple[Position]


class Inspection(Struct):
    logprobs: Positions
    weight_versions: list[WeightSpan] | None = None
    sampling_mask: list[list[int]] | None = None


class Inspected(Struct):
    """A reply of one token, with its alternatives."""

    choices: tuple[Inspection]


class Model(Struct):
    id: str
    max_model_len: int | None = None
    root: str | None = None  # where its weights came from
    parent: str | None = None  # set for a LoRA adapter


class WeightInfo(Struct):
    weight_version: str


class Models(Struct):
    data: list[Model]


class ModelConfig(Struct):
    dtype: str


class Config(Struct):
    model_config: ModelConfig


class ServerInfo(Struct):
    vllm_config: Config
