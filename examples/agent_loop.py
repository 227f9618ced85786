"""
An agent's tool loop. No model is called: `scripted_model` is a stand-in that plays back fixed
turns. Put your model's API in its place, and describe the tools of `use_tool` to it.
"""

import json
from pathlib import Path

import holdfast

Message = dict[str, str]

SCRIPT: list[Message] = [
    {"tool": "shell", "input": "head -2 /input/sales.csv"},
    {
        "tool": "python",
        "input": "import csv\nrows = list(csv.DictReader(open('/input/sales.csv')))",
    },
    {"tool": "python", "input": "sum(int(row['sold']) for row in rows)"},  # a mistake
    {"tool": "python", "input": "sum(int(row['units']) for row in rows)"},
]


def scripted_model(conversation: list[Message]) -> Message:
    turn = sum("tool" in message for message in conversation)
    if turn < len(SCRIPT):
        return SCRIPT[turn]
    return {"answer": f"{json.loads(conversation[-1]['result'])['value']} units were sold."}


def use_tool(box: holdfast.Sandbox, tool: str, text: str) -> str:
    """A failure goes back to the model like any other outcome, so that it can try again."""
    result = box.eval(text) if tool == "python" else box.exec(text)
    wanted = ("status", "message", "stdout", "stderr", "value", "denials")
    return json.dumps({name: result.raw[name] for name in wanted if result.raw.get(name)})


def main() -> None:
    conversation = [{"task": "How many units were sold? See /input/sales.csv."}]
    data = Path(__file__).resolve().with_name("sales.csv")
    # The policy is fixed here. The model chooses only what runs under it.
    with holdfast.Sandbox(input=data, workdir="none", timeout=30, max_output="16K") as box:
        while "tool" in (turn := scripted_model(conversation)):
            outcome = use_tool(box, turn["tool"], turn["input"])
            print(f"{turn['tool']}: {outcome}")
            conversation += [turn, {"result": outcome}]
    print(turn["answer"])


if __name__ == "__main__":
    main()
