"""Finds the commands and programs in the manual's fenced `sh`, `python` and `cpp` blocks."""

import re
from dataclasses import dataclass

from processes import ROOT

PAGES = ["README.md", "docs/getting-started.md"]


@dataclass
class Sample:
    language: str
    text: str

    def matches(self, pattern):
        return re.search(pattern, self.text, re.MULTILINE) is not None

    def installs(self):
        """It sets up Python, and so needs the package index."""
        return self.language == "sh" and self.matches(r"\bpip install\b|-m venv\b|/bin/activate\b")

    def follows(self):
        """It goes on until Ctrl-C."""
        if self.language == "sh":
            return self.matches(
                r"epochcast (dev|serve)\b|--watch|subscribe(?!.*--(no-follow|count))|campaign(?!.* -- )"
            )
        return self.matches(
            r"[sS]ubscribe\((?!.*follow ?= ?[fF]alse)|watch_epochs\(|WatchEpochs\(|while.*[tT]rue|valid\(\):"
        )


def read_samples(page):
    """Each command of an `sh` block is a sample of its own."""
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL):
        if language == "sh":
            commands = (re.sub(r"(^|\s)# .*", "", line).strip() for line in text.replace("\\\n", " ").splitlines())
            yield from (Sample("sh", command) for command in commands if command)
        elif language in ("python", "cpp"):
            yield Sample(language, text)
        else:
            assert language in ("text", "mermaid"), f"{page} has a block of {language!r}, which no test would run"
