"""A transcript on its own in an app, and a session with one entry of every kind."""

from textual.app import App

from ctxchat.core import entries as e
from ctxchat.core.messages import Image, ToolCall, Usage
from ctxchat.ui.theme import DARK, LIGHT
from ctxchat.ui.transcript.widget import Transcript

ANSWER = """\
## Why the import is slow

`load_rows` opens **one transaction per row**, so SQLite syncs the disk 40,000 times. \
See the [SQLite FAQ](https://sqlite.org/faq.html#q19).

```python
def load_rows(db: Connection, rows: list[Row]) -> int:
    with db:  # one transaction
        db.executemany("INSERT INTO events VALUES (?, ?)", rows)
    return len(rows)
```

| Approach | Rows/s | 说明 |
|---|--:|---|
| Commit each row | 85 | 每行同步一次 |
| `executemany` | 210,000 | 推荐 |

1. Wrap the loop in one transaction
   - keep batches *under* 50,000 rows
2. Build the index afterwards

- [x] profile
- [ ] measure again

> Durability is unchanged: a crash loses the batch, never half of it.
"""


class Stage(App):
    def __init__(self, session, theme="dark"):
        super().__init__()
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = theme
        self.transcript = Transcript(session)
        self.copied, self.opened = [], []

    def compose(self):
        yield self.transcript

    def on_transcript_copy_requested(self, message):
        self.copied.append(message.text)

    def open_url(self, url, **_):
        self.opened.append(url)

    def rows(self):
        return [strip.text for strip in self.transcript.render_lines(self.transcript.size.region)]

    def text(self):
        return "\n".join(row.rstrip() for row in self.rows())

    def at(self, text):
        """The cell where some ASCII text starts."""
        return next((row.index(text), y) for y, row in enumerate(self.rows()) if text in row)


def every_kind(text=""):
    """`text` goes into every field that a user, a model or a tool controls."""
    read = ToolCall("a", f"read_file{text}", f'{{"path": "src/importer.py{text}"}}')
    shell = ToolCall("b", "shell", '{"command": "pytest -x"}')
    passage = e.Passage(1, 1.8e9, f"user{text}", f"Never touch the schema.{text}")
    digest = e.Digest(3, f"## Goal\nA faster import.{text}", (passage,), (f"40,000 rows{text}",))
    files = (
        e.Attachment(f"import.log{text}", f"started\nslow{text}\ndone"),
        e.Attachment("graph.png", image=Image("image/png", b"", 800, 600)),
    )
    return [
        e.UserMessage(f"Why does the import take eight minutes?{text}", files),
        e.Recalled((passage,)),
        e.AssistantMessage("", f"Look at the code first.{text}", calls=(read, shell)),
        e.ToolResult(read, f"def load_rows():{text}\n    ...\n"),
        e.ToolResult(shell, f"collected 3 items\nFAILED test_import.py{text}", "error"),
        e.AssistantMessage(
            f"It commits once for each row.{text}",
            usage=Usage(5210, 312, 4096),
            model=f"small-model{text}",
            seconds=4.2,
        ),
        e.Compression("success", 26120, 8410, digest=digest, left=(f"messages #1 to #2{text}",)),
        e.Compression("degraded", 26120, 19000, f"The summary timed out.{text}", cleared=(4,)),
        e.Compression("failed", 33000, 33000, f"The server is down. Try /compress offline.{text}"),
        e.Undone(7),
        e.SummaryEdited(f"A new summary{text}"),
        e.Pinned(f"Deploy on port 7100{text}"),
        e.Unpinned(12),
        e.Dropped((4, 5)),
        e.Rewound(6),
        e.PlanUpdated(f"1. Batch the inserts{text}"),
        e.SystemPromptSet(f"Be brief{text}"),
        e.ToolsChanged((f"shell{text}",)),
        e.UserMessage("", (e.Attachment("$ git status -s", f" M src/importer.py{text}"),)),
        e.AssistantMessage(f"First, batch the{text}", stop="cancelled", model="small-model"),
        e.Note(f"The provider answered 500.{text}", "error"),
    ]
