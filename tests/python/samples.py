"""Finds the commands and programs in the fenced blocks of the project's pages."""

import re
from dataclasses import dataclass

from processes import ROOT

FOLDERS = [each for each in ROOT.iterdir() if each.is_dir() and not each.name.startswith(("build", "."))]
PAGES = sorted(
    str(page.relative_to(ROOT))
    for page in [*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in folder.rglob("*.md"))]
)


@dataclass(eq=False)
class Sample:
    heading: str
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
                r"epochcast (dev|serve)\b|--watch|subscribe(?!.*--(no-follow|count))|campaign(?!.* -- )|tail -F"
            )
        return self.matches(
            r"[sS]ubscribe\((?!.*follow ?= ?[fF]alse)|watch_epochs\(|WatchEpochs\(|while.*[tT]rue|valid\(\):"
        )


def read_samples(page):
    """Each command of an `sh` block is a sample of its own, and any other block is one."""
    heading = ""
    parts = r"^#+ (?P<heading>[^\n]*)|^(?P<indent> *)```(?P<language>[^\n]*)\n(?P<text>.*?)^ *```$"
    for part in re.finditer(parts, (ROOT / page).read_text(), re.MULTILINE | re.DOTALL):
        if part["heading"]:
            heading = part["heading"].replace("`", "")
            continue
        text = re.sub(f"(?m)^{part['indent']}", "", part["text"])
        if part["language"] == "sh":
            commands = (re.sub(r"(^|\s)# .*", "", line).strip() for line in text.replace("\\\n", " ").splitlines())
            yield from (Sample(heading, "sh", command) for command in commands if command)
        else:
            yield Sample(heading, part["language"], text)
