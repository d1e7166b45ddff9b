"""One rank of the test of tensor parallelism. Its arguments are a model's folder and a folder for the results."""

import itertools
import json
import os
import sys
import time
from pathlib import Path

from decode_llm.transformers import Speculation, beam_search
from tiny_models import prompts, torch, transformers


def answers(model, speculation):
    """Later requests draw on what earlier ones left in the draft cache."""
    requests = [prompts(9), prompts(9, seed=1), prompts(4, 9), prompts(9)]
    options = {"max_new_tokens": 24, "eos_token_id": None}
    outputs = [model.generate(**inputs, **options, custom_generate=speculation) for inputs in requests]
    outputs.append(model.generate(**requests[2], **options, num_beams=3, custom_generate=speculation and beam_search))
    return [output.tolist() for output in outputs]


def main(folder, results):
    rank = int(os.environ["RANK"])
    plan = transformers.distributed.DistributedConfig(tp_size=2)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, distributed_config=plan)
    calls = []

    def record(_module, _args, inputs):
        masks = inputs.get("attention_mask")
        tree = (masks["full_attention"] == 0).tolist() if isinstance(masks, dict) else None
        calls.append([inputs["input_ids"].tolist(), tree])

    model.register_forward_pre_hook(record, with_kwargs=True)
    if rank == 1:
        # By this rank's clock every call takes as long as any other, so a sizer would choose larger drafts.
        time.perf_counter = itertools.count().__next__
    speculation = Speculation()
    result = {"answers": answers(model, speculation), "calls": calls, "steps": speculation.last_report.steps}
    weight = model.model.layers[0].self_attn.q_proj.weight
    result["query_rows"] = len(weight.to_local() if hasattr(weight, "to_local") else weight)
    Path(results, f"{rank}.json").write_text(json.dumps(result))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
