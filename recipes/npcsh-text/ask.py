"""Asks a character of npcsh's team through npcpy, npcsh's library: its commands take a prompt only in argv."""
import os
import sys
from contextlib import redirect_stdout
from importlib.metadata import distribution
from pathlib import Path

import jinja2
import yaml

team = {file.stem: file for file in Path(str(distribution("npcsh").locate_file("npcsh/npc_team"))).glob("*.npc")}
name = os.environ["NPC"]
if name not in team:
    sys.exit(f"NPC is {name}, and must be one of: {', '.join(sorted(team))}.")
# A character's file is a template, whose calls name its tools.
character = jinja2.Template(team[name].read_text()).render(Jinx=str, jinxes_list=lambda pattern: [])
directive = yaml.safe_load(character)["primary_directive"]

# The library prints as it loads and works, and stdout is the reply.
with redirect_stdout(sys.stderr):
    from npcpy.llm_funcs import get_llm_response

    answer = get_llm_response(
        sys.stdin.read(),
        model=sys.argv[1],
        provider="openai",
        api_url=os.environ["OPENAI_BASE_URL"],
        messages=[{"role": "system", "content": directive}],
    )
if not answer.get("response"):
    sys.exit(f"The model gave no answer. {answer.get('error', '')}")
print(answer["response"])
