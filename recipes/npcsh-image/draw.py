"""Makes a picture through npcpy, npcsh's library, which keeps the prompt out of argv."""
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

# The library prints as it loads and works, and stdout is the reply.
with redirect_stdout(sys.stderr):
    from npcpy.llm_funcs import gen_image

    images = gen_image(sys.stdin.read(), model=sys.argv[1], provider="openai")
if not images:
    sys.exit("The model returned no picture.")
images[0].save(Path(os.environ["SALLYPORT_ARTIFACT_DIR"], "image.png"))
print("Here is your picture.")
