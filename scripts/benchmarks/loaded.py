"""Print the seconds that a loaded model takes for one call of the Python API. Any release's Python can run this.

loaded.py METHOD CALL.json MODEL...      CALL.json holds the method's arguments and its keywords
"""

import json
import sys
import time
from pathlib import Path

import nmtkit

method, call, *models = sys.argv[1:]
arguments, keywords = json.loads(Path(call).read_text("utf-8"))
translator = nmtkit.load(*models)
translator.translate(arguments[0][:1])
started = time.perf_counter()
getattr(translator, method)(*arguments, **keywords)
print(time.perf_counter() - started)
