"""A run's audit as text, JSON or one HTML file."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, get_args

import msgspec

from rollout.console.templating import STATIC, templates
from rollout.records.audit import EpisodeAudit, Verdict

Format = Literal["text", "json", "html"]

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # which a terminal would obey


def render_report(run: str, episodes: Sequence[EpisodeAudit], format: Format) -> str:
    standing = ({f.rule for f in each.findings if f.state != "dismissed"} for each in episodes)
    verdicts = Counter(each.verdict for each in episodes)
    summary: dict[str, Any] = {
        "run": run,
        "verdicts": {verdict: verdicts[verdict] for verdict in get_args(Verdict)},
        "rules": Counter(rule for rules in standing for rule in sorted(rules)),
        "waived": Counter(waiver for each in episodes for waiver in each.waived),
        "caveats": Counter(caveat for each in episodes for caveat in each.caveats),
        "proved": Counter(proof for each in episodes for proof in each.proved),
        "episodes": episodes,
    }
    if format == "json":
        return msgspec.json.format(msgspec.json.encode(summary)).decode() + "\n"
    flagged = [each for each in episodes if each.findings]
    summary["flagged"] = sorted(flagged, key=lambda each: each.verdict != "leaked")
    if format == "text":
        return CONTROLS.sub("\ufffd", templates.get_template("report.txt").render(summary))
    style = (STATIC / "console.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return templates.get_template("report.html").render(summary, style=style, digest=digest)
