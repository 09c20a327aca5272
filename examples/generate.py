#!/usr/bin/env python3
"""Generate text with a small public model whose linear layers are quantized and run by Warploom.

    pip install './python[transformers]'
    examples/generate.py "Why is the sky blue?"
    examples/generate.py --model path/to/a/gptq/model --format none "Why is the sky blue?"

It downloads the model from Hugging Face, and needs a GPU.
"""

import argparse

from transformers import AutoTokenizer, TextStreamer

import warploom.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="What is the capital of France?")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    parser.add_argument("--format", default="uint4", help="such as int8 or nf4; none for a model that is quantized")
    parser.add_argument("--group", type=int, help="the weights that share a scale (default for uint4: 32)")
    parser.add_argument("--tokens", type=int, default=60)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()

    format = None if args.format == "none" else args.format
    group = args.group or (32 if format == "uint4" else None)
    model, report = warploom.torch.load_model(args.model, format, group=group, device=args.device)
    print(report, end="\n\n")

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": args.prompt}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    else:
        inputs = tokenizer(args.prompt, return_tensors="pt")
    streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    model.generate(**inputs.to(model.device), max_new_tokens=args.tokens, do_sample=False, streamer=streamer)


if __name__ == "__main__":
    main()
