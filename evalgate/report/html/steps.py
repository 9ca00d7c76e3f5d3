"""A turn's trace as a tree of its model calls, tools and sub-agents."""

from markupsafe import Markup

from evalgate.base.records import Step, Trace
from evalgate.base.text import clip, counted, joined
from evalgate.report import figures
from evalgate.report.html.markup import DOT, code, prose

_CHARACTERS_A_STEP = 40  # so that a long trace takes about as much of the page as a long text
_FEWEST_SHOWN = 10
_DEEPEST = 12


def step_tree(trace: Trace | None, length: int) -> Markup:
    """`length` is how many characters of a text are shown."""
    if trace is None or not (trace.steps or trace.gap):
        return Markup()
    shown = trace.steps[: max(_FEWEST_SHOWN, length // _CHARACTERS_A_STEP)]
    parts = [Markup('<details class="steps" open><summary>{}</summary>').format(counted(len(trace.steps), "step"))]
    depth = -1
    for step in shown:
        next_depth = max(0, min(step.depth, depth + 1, _DEEPEST))
        if next_depth > depth:
            parts.append(Markup("<ul>"))
        else:  # ends the step before it, and each list that it is outside of
            parts.append(Markup("</li>") + Markup("</ul></li>") * (depth - next_depth))
        parts.append(Markup("<li>") + _step(step))
        depth = next_depth
    parts.append(Markup("</li></ul>") * (depth + 1))
    if len(shown) < len(trace.steps):
        parts.append(Markup("<p>{} more are only in the records.</p>").format(f"{len(trace.steps) - len(shown):,}"))
    if trace.gap:
        parts.append(Markup('<p><b class="infra">NO EVIDENCE</b> {}.</p>').format(prose(trace.gap)))
    return Markup().join([*parts, Markup("</details>")])


def _step(step: Step) -> Markup:
    duration = "unfinished" if step.duration_s is None else figures.seconds(step.duration_s)
    tokens = None
    if step.usage and step.usage.total is not None:
        tokens = counted(step.usage.total, "token")
    late = "came late" if step.start_s is None else None
    line = Markup("{} {} <span>{}</span>").format(step.kind, code(step.name, 80), joined(DOT, duration, tokens, late))
    if step.error is None:
        return line
    return line + Markup(' <b class="fail">FAILED</b> {}').format(clip(step.error.partition("\n")[0], 160))
