"""The arguments that the scripts here have in common."""

import argparse


def parser_for(description, devices=(), clusters=False):
    """Takes the command, the names of cases and a target. `devices` adds --device, and `clusters` adds --num-ctas."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tool")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--target", type=int, default=90)
    if devices:
        parser.add_argument("--device", default="sim", choices=devices)
    if clusters:
        parser.add_argument("--num-ctas", type=int, default=1)
    return parser
