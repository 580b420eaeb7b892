"""The yardstick, a script kept with the real logs, whose LightGBM stack is the peer. It shares no code with us."""

import importlib.util
from pathlib import Path


def load_yardstick(shared):
    """Import `tools/yardstick.py` of the folder that holds the real logs."""
    path = Path(shared) / "tools" / "yardstick.py"
    if not path.exists():
        raise SystemExit(f"{path} is missing. Give --shared the folder that holds tools/yardstick.py and data/.")
    found = importlib.util.spec_from_file_location("yardstick", path)
    module = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def markdown(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])
