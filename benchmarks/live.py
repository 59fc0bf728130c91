"""A long conversation with a real model, or its answers about facts from several windows ago.

Usage: python -m benchmarks.live talk|facts OPTIONS    such as --base-url URL --model NAME
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import cycle
from pathlib import Path

TOPICS = [
    *["hash tables", "the water cycle", "inflation", "vaccines", "baking bread", "ancient Rome"],
    *["TCP", "photosynthesis", "black holes", "git branches", "chess openings", "plate tectonics"],
    *["jet engines", "batteries", "Mozart", "coral reefs", "compilers", "the Silk Road"],
]
FACTS = {
    "the name of the staging database": "heron",
    "the port of the billing service": "7432",
    "the colour of the office door": "turquoise",
    "the name of the neighbour's parrot": "Bartholomew",
    "the city of the next conference": "Ljubljana",
    "the number of the parking space": "318",
    "the password hint for the router": "marmalade",
    "the brand of the broken printer": "Kyocera",
    "the flavour of the birthday cake": "pistachio",
    "the name of the release branch": "quokka",
    "the gate of the return flight": "B47",
    "the surname of the dentist": "Okonkwo",
}


def ctxchat(*arguments):
    command = [sys.executable, "-m", "ctxchat", *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.stdout


def say(text, options):
    lines = ctxchat(*options, "--continue", "--json", "-p", text).splitlines()
    return [json.loads(line) for line in lines]


def replies(events):
    entries = (event["entry"] for event in events if event["type"] == "entry")
    return [entry for entry in entries if entry["type"] == "assistant"]


def states(events):
    return [event["state"] for event in events if event["type"] == "compression"]


def talk(options):
    written, window, tally, errors = 0, 1, Counter(), []
    topics = cycle(TOPICS)
    while written < 2 * window and tally["turns"] < 100:
        events = say(f"Explain {next(topics)} in a paragraph.", options)
        budgets = [event for event in events if event["type"] == "budget"]
        for budget, reply in zip(budgets, replies(events), strict=False):
            window, written = budget["window"], written + reply["usage"]["output"]
            errors.append(abs(budget["tokens"] / reply["usage"]["input"] - 1))
        tally.update(["turns", *states(events)])
        tally.update(event["outcome"] for event in events if event["type"] == "turn_ended")
        tally["refused"] += len(budgets) - len(replies(events))
        print(
            f"{written:>6} {states(events)} {[r['text'][:60] for r in replies(events)]}", flush=True
        )
        for event in events:
            if event["type"] == "compression" and event["reason"]:
                print(f"       {event['reason']}", flush=True)
    print(f"{written} tokens written in a window of {window}: {dict(tally)}")
    print(f"The meter's largest error: {max(errors):.1%}")


def facts(options):
    rng, messages = random.Random(0), []
    planted = dict(zip(rng.sample(range(60), len(FACTS)), FACTS.items(), strict=True))
    for turn in range(130):
        topic, other = rng.sample(TOPICS, 2)
        answer = (
            f"Here is note {turn} on {topic}. It is worth reading about {topic} slowly, with a few "
            f"examples at hand, and comparing what you learn with what you know of {other}."
        )
        if turn in planted:
            answer += " By the way, {} is {}.".format(*planted[turn])
        messages.append({"role": "user", "content": f"Give me another note on {topic}."})
        messages.append({"role": "assistant", "content": answer})
    Path("chat.json").write_text(json.dumps(messages))
    ctxchat("import", "chat.json")
    print("/compress:", states(say("/compress", options)), flush=True)
    shutil.copytree("home", "saved")
    for recall in ("true", "false"):
        right = 0
        for subject, value in FACTS.items():
            events = say(f"What is {subject}?", [*options, "--set", f"recall.auto={recall}"])
            answer = " ".join(reply["text"] for reply in replies(events))
            right += value.lower() in answer.lower()
            print(f"  {value}: {answer[:80]!r}", flush=True)
            shutil.rmtree("home")
            shutil.copytree("saved", "home")
        print(f"recall.auto={recall}: {right} of {len(FACTS)} right", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] not in (["talk"], ["facts"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["CTXCHAT_HOME"] = f"{folder}/home"
        {"talk": talk, "facts": facts}[sys.argv[1]](sys.argv[2:])
