"""Changes the weights of a vLLM server."""

from rollout.engines import vllm_wire as wire
from rollout.engines.vllm_http import VllmHttp
from rollout.records.errors import EngineRejected
from rollout.records.weights import ADAPTER, INITIAL, Weights

LOAD_SECONDS = 3600


class VllmControls:
    """A LoRA adapter is loaded under its label, and requests must name it to be served by it."""

    def __init__(self, http: VllmHttp) -> None:
        self._http = http
        self.adapter: str | None = None

    def note(self, label: str) -> None:
        """Have later requests name the adapter that goes with the engine's label."""
        self.adapter = label if label.startswith(ADAPTER) else None

    async def label(self) -> str:
        self.note(label := (await self._http.get("/weight_info", wire.WeightInfo)).weight_version)
        return label

    async def pause(self) -> None:
        await self._http.post("/pause?mode=abort&clear_cache=true")

    async def load(self, weights: Weights, replacing: str) -> None:
        models = (await self._http.get("/v1/models", wire.Models)).data
        for model in models:
            if model.id.startswith(ADAPTER):
                await self._http.post("/v1/unload_lora_adapter", lora_name=model.id)
        folder = None if weights.is_adapter else weights.folder
        pristine = replacing == INITIAL or replacing.startswith(ADAPTER)
        if not (weights.is_adapter and pristine):
            if not (path := folder or next(each.root for each in models if not each.parent)):
                raise EngineRejected(f"{self._http.url} does not say where its model came from")
            arguments = {"method": "reload_weights", "kwargs": {"weights_path": path}}
            await self._http.post("/collective_rpc", seconds=LOAD_SECONDS, **arguments)
        if weights.is_adapter:
            adapter = {"lora_name": weights.label, "lora_path": weights.folder}
            await self._http.post("/v1/load_lora_adapter", seconds=LOAD_SECONDS, **adapter)

    async def relabel(self, label: str) -> None:
        await self._http.post("/update_weight_version", new_version=label)
        self.note(label)

    async def resume(self) -> None:
        await self._http.post("/resume")
