"""Time eges-c beside its peers: python -m benchmarks TOPIC [ARGUMENT ...]

A topic is a module of this folder with a `main` function, which receives the arguments.
"""

import importlib
import pkgutil
import sys

import benchmarks

topics = sorted(
    {module.name for module in pkgutil.iter_modules(benchmarks.__path__)} - {"__main__", "harness"}
)
if len(sys.argv) < 2 or sys.argv[1] not in topics:
    sys.exit(f"{__doc__}\nTopics: {', '.join(topics)}")
importlib.import_module(f"benchmarks.{sys.argv[1]}").main(*sys.argv[2:])
