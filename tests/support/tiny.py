"""A real model that is small enough to train and serve in a test."""

from tests.support.models import SMOL


def tiny_model(folder, seed=0):
    """Random weights with SmolLM2's tokenizer. Untied, since vLLM on a CPU reloads no tied head."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    torch.manual_seed(seed)
    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=1,
        max_position_embeddings=512,
        initializer_range=0.2,
        tie_word_embeddings=False,
    )
    (model := LlamaForCausalLM(config)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)
    return model


def tiny_adapter(folder, base):
    """Save a LoRA adapter of the model in `base`, and return the two merged."""
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    config = LoraConfig(r=8, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    model.save_pretrained(folder)
    return model.merge_and_unload()


def distribution_under(model, token_ids):
    """Row i is the logprobs from which token i is drawn."""
    import torch

    with torch.no_grad():
        logits = model(torch.tensor(token_ids.tolist())[None]).logits[0]
    return logits.log_softmax(-1).roll(1, 0).numpy()


def largest_error(segment, models):
    """Between the stored logprobs and a forward pass under each token's own version."""
    ids, used = segment.token_ids, {models[span.version] for span in segment.spans}
    scored = {model: distribution_under(model, ids)[range(len(ids)), ids] for model in used}
    return max(
        abs(scored[models[version]] - segment.logprobs)[start:end].max()
        for start, end, version in segment.spans
    )
