"""The command line. A command is a module with `add_arguments` and `run`, and its docstring is its help."""

import argparse

from bench.commands import copy, footprint, limits, load, queue, scale, storm, tune, turns
from bench.commands.bystander import command as bystander
from bench.commands.chaos import command as chaos
from bench.commands.restarts import command as restarts

MODULES = (load, limits, turns, storm, bystander, chaos, restarts, footprint, copy, scale, queue, tune)
COMMANDS = {module.__name__.split(".")[2]: module for module in MODULES}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description="Measures oncegate with real servers on loopback.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        text = module.__doc__ or ""
        own = commands.add_parser(
            name, help=text.partition("\n")[0], description=text, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        module.add_arguments(own)
    args = parser.parse_args()
    COMMANDS[args.command].run(args)
