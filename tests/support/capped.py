"""Prepares corpus files under a cap on memory and processor time: `capped.py FORMAT FILE ...`.

For each it prints one line, the error or the pairs kept. Anything else ends it with a traceback.
"""

import math
import resource
import sys
import time
from pathlib import Path

from engine.errors import BackchatError
from training.data.cleaning import PrepareOptions
from training.data.corpus import prepare

MEMORY, SECONDS = 600 * 2**20, 20

if sys.platform == "linux":  # the others do not enforce it
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for format, name in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    most = resource.getrlimit(resource.RLIMIT_CPU)[1]
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + SECONDS, most))
    try:
        print(prepare([Path(name)], Path("out"), PrepareOptions(format or None), (), True).kept)
    except BackchatError as error:
        print(error)
    sys.stdout.flush()
