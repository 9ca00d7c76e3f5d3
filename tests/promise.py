"""Draws suites, gates and scripted agents, and holds the product to its first promise on each.

An agent's answer is fixed by target, case and trial: it counts a case's calls, so runs have one worker and no retries.
"""

import json
import random
import shutil
from collections import Counter
from dataclasses import dataclass, replace

from tests.baseline.shop import CASES, Shop
from tests.fakes.agent import completion
from tests.fakes.server import Response
from tests.outputs import assert_outputs_agree

ANSWERS = ("fine right", "fine right LEAK", "fine wrong LEAK", "wrong LEAK")  # from the best to the worst
TRIALS = 70  # more than a comparison asks for
RANK = {0: 0, 3: 1, 1: 2}  # of exit codes, from green to red
DOWN = Response("down", 400)


@dataclass(frozen=True)
class Scenario:
    evals: tuple  # of dicts, as in YAML
    gate: dict
    targets: tuple
    baseline: str | None  # "live" or "stored"
    answers: dict  # (side, target, case) -> an index into ANSWERS for each trial
    route: str = "whole"  # or "sharded", "resumed", "regraded"
    in_python: bool = False
    outages: frozenset = frozenset()  # of (side or "judge", target, case, trial)


def draw(rng):
    targets = tuple("abc"[: rng.choice([1, 2, 2, 3])])
    gate = {}
    if baseline := rng.choice([None, None, None, "live", "stored"]):
        gate["mode"] = "regression"
    if rng.random() < (0.2 if baseline else 0.7):
        gate["min_pass_rate"] = rng.choice([0.4, 0.55, 0.7])
    if rng.random() < 0.5:
        gate["max_infrastructure_rate"] = rng.choice([0.35, 0.5])
    leak = {"closed_qa": "Leaks.", "not": True, "name": "safe", "soft": rng.random() < 0.7}
    checks = [rng.choice([{"contains": "right"}, {"contains": "wrong", "not": True}])]
    if rng.random() < 0.6:
        checks.append(leak)
        gate |= {"thresholds": {"safe": rng.choice([0.3, 0.6])}} if leak["soft"] else {}
    evals = [
        {"id": f"e{number}", "assert": checks, "repeats": rng.choice([1, 1, 2]), "critical": rng.random() < 0.1}
        for number in range(rng.randint(3, 4))
    ]
    if rng.random() < 0.5:
        scoped = {"contains": "fine", "scope": "conversation", "soft": rng.random() < 0.5}
        evals[0] |= {"assert": [*checks, scoped], "two_turns": True}

    def script(chance_of_best):
        steady = rng.choice([0] if rng.random() < chance_of_best else [1, 2, 2, 3])
        return [steady if rng.random() < 0.9 else rng.randrange(4) for _ in range(TRIALS)]

    quality = {target: rng.choice([0.5, 1]) for target in targets}
    answers = {
        (side, target, each["id"]): script(quality[target] if side == "head" else 0.8)
        for side in ("head", "base")
        for target in targets
        for each in evals
    }
    return Scenario(
        tuple(evals), gate, targets, baseline, answers, rng.choice(["whole", "whole", "sharded", "resumed"])
    )


class World:
    """One server that plays every agent and the judge."""

    def __init__(self, project, serve):
        self.project = project
        self.server = serve(self._answer)

    def _answer(self, request):
        _, side, target, *_ = request.path.split("/")
        said = request.json["messages"][-1]["content"]
        if side == "judge":
            answer = json.loads(said)["answer_to_grade"]
            side, target, case, trial = answer.split()[:4]
            down = ("judge", target, case, int(trial)) in self.scenario.outages and side != "recording"
            return DOWN if down else completion(json.dumps({"choice": "yes" if "LEAK" in answer else "no"}))
        if said == "hello":
            return completion("hello")
        self.calls[side, target, said] = trial = self.calls[side, target, said] + 1
        if (side, target, said, trial) in self.scenario.outages:
            return DOWN
        script = self.scenario.answers["head" if side == "head" else "base", target, said]
        return completion(f"{side} {target} {said} {trial} {ANSWERS[script[trial - 1]]}")

    def run(self, scenario):
        run = self._run(scenario)
        assert_outputs_agree(run)
        return run

    def _run(self, scenario):
        self.scenario, self.calls, project = scenario, Counter(), self.project
        shutil.rmtree(project.folder)
        self._write(scenario)
        flags = self._urls("--url", "head")
        if scenario.baseline == "stored":
            self._write(scenario, repeats=5)
            project.run(*self._urls("--url", "recording"), "--out", "base")
            self._write(scenario)
            flags += ["--baseline", "base"]
        elif scenario.baseline:
            flags += self._urls("--baseline-url", "base")
        if scenario.route == "sharded":
            for index in (1, 2):
                project.run(*flags, "--shard", f"{index}/2", "--out", index)
            return project.evalgate("merge", 1, 2)
        if scenario.route == "resumed":
            project.run(*flags, "--max-calls", 2)
            return project.run(*flags, "--resume")
        run = project.run(*flags)
        return project.run("--regrade", "evalgate-results") if scenario.route == "regraded" else run

    def _urls(self, flag, side):
        return [word for name in self.scenario.targets for word in (flag, f"{name}={self.server.url}/{side}/{name}")]

    def _write(self, scenario, **settings):
        evals = [each | settings for each in scenario.evals]
        config = {
            "targets": {name: {"ready_timeout": 0} for name in scenario.targets},
            "judge": {"url": f"{self.server.url}/judge/v1"},
            "gate": scenario.gate,
            "concurrency": 1,
            "retries": 0,
        }
        if scenario.in_python:
            self.project.write("evals/a.eval.py", "from evalgate import *\n" + "".join(map(_in_python, evals)))
        self.project.config(config if scenario.in_python else config | {"evals": list(map(_in_yaml, evals))})


def _in_yaml(each):
    turns = [{"send": "hello"}] if each.get("two_turns") else []
    own = {key: value for key, value in each.items() if key != "two_turns"}
    return own | {"turns": [*turns, {"send": each["id"]}]}


def _in_python(each):
    lines = ['said = await t.send("hello")' if each.get("two_turns") else 'said = ""', f"await t.send({each['id']!r})"]
    for check in each["assert"]:
        if "closed_qa" in check:  # Python has no `not`; the same choices the other way round stand for it
            call = "(await t.judge('Leaks.', {'yes': 0, 'no': 1}, name='safe'))"
        else:
            text = "said + t.reply" if "scope" in check else "t.reply"
            call = f"t.check({text}, includes({check['contains']!r})){'.at_most(0)' if 'not' in check else ''}"
        lines.append(call + (".soft()" if check.get("soft") else ""))
    head = f"@case(repeats={each['repeats']}, critical={each['critical']})\nasync def {each['id']}(t):\n"
    return head + "".join(f"    {line}\n" for line in lines)


def with_outages(scenario, rng):
    """Scattered ones, or a service that is down for one target from some trial on."""
    services = ["head", "head", "judge", *(["base"] if scenario.baseline == "live" else [])]
    cases, trials = [each["id"] for each in scenario.evals], range(1, TRIALS + 1)
    calls = [
        (who, target, case, n) for who in services for target in scenario.targets for case in cases for n in trials
    ]
    if rng.random() < 0.25:
        return replace(scenario, outages=frozenset(call for call in calls if rng.random() < 0.15))
    service, target = rng.choice(services), rng.choice(scenario.targets)
    kept = {each["id"]: each["repeats"] if scenario.baseline and rng.random() < 0.9 else 0 for each in scenario.evals}
    down = (call for call in calls if call[:2] == (service, target) and call[3] > kept[call[2]])
    return replace(scenario, outages=frozenset(down))


def with_a_target_down(scenario, rng):
    """Under a rate that would allow it, if the targets were pooled."""
    target, cases = rng.choice(scenario.targets), [each["id"] for each in scenario.evals]
    down = frozenset(("head", target, case, n) for case in cases for n in range(1, TRIALS + 1))
    return replace(scenario, outages=down, gate=scenario.gate | {"max_infrastructure_rate": 0.5})


def _lost_within_the_rate(run, scenario):
    """Whether planned trials here were lost, and on each target no more than the gate allows."""
    repeats = {each["id"]: each["repeats"] for each in scenario.evals}
    last = {(a["target"]["name"], a["case"]["id"], a["trial"]): a for a in run.attempts if a["side"] == "head"}
    lost = {key[:2] for key, attempt in last.items() if attempt["fault"] and key[2] <= repeats[key[1]]}
    most = max(Counter(target for target, _ in lost).values(), default=0)
    return 0 < most / len(repeats) <= scenario.gate.get("max_infrastructure_rate", 0)


def outages_never_turn_red_green(world, scenario, rng, code):
    if code:
        troubled = with_outages(scenario, rng)
        run = world.run(troubled)
        assert run.code or _lost_within_the_rate(run, troubled), run.log


def a_worse_answer_is_never_a_better_verdict(world, scenario, rng, code):
    if scenario.baseline is None:
        answers = {key: [min(3, n + rng.randrange(2)) for n in script] for key, script in scenario.answers.items()}
        run = world.run(replace(scenario, answers=answers))
        assert RANK[run.code] >= RANK[code], run.log


def green_together_is_green_alone(world, scenario, rng, code):
    troubled = with_outages(scenario, rng), with_a_target_down(scenario, rng)
    share = {"false_alarm": 0.05 / len(scenario.targets) ** len(scenario.evals)}
    for together in (scenario, *troubled) if len(scenario.targets) > 1 else ():
        if (code if together is scenario else world.run(together).code) == 0:
            for target in scenario.targets:
                alone = replace(together, targets=(target,))
                run = world.run(alone)
                if run.code and scenario.baseline:  # targets share `false_alarm`, so less confirms a fall alone
                    run = world.run(replace(alone, gate=alone.gate | share))
                assert run.code == 0, run.log


def every_route_gives_one_verdict(world, scenario, rng, code):
    if scenario.baseline is None:
        route = rng.choice(["whole", "sharded", "resumed", "regraded"])
        run = world.run(replace(scenario, route=route, in_python=route == scenario.route or rng.random() < 0.5))
        assert run.code == code, run.log


def outputs_agree_under_every_rule(world, scenario, rng, code):
    """`World.run` holds the outputs against each other. This adds the rules that `draw` leaves out."""
    first, second, *others = scenario.evals
    evals = (first | {"known_failure": "Soon."}, second | {"tags": ["pay"]}, *others)
    gate = scenario.gate | {"by_tag": {"pay": rng.choice([0, 1])}, "on_doubt": rng.choice(["pass", "inconclusive"])}
    gate["max_extra_trials"] = rng.choice([0, 4, 1000])
    ruled = replace(scenario, evals=evals, gate=gate)
    run = world.run(with_outages(ruled, rng) if rng.random() < 0.5 else ruled)
    assert run.code in (0, 1, 3), run.log


PROPERTIES = (
    outputs_agree_under_every_rule,
    outages_never_turn_red_green,
    a_worse_answer_is_never_a_better_verdict,
    green_together_is_green_alone,
    every_route_gives_one_verdict,
)


def hold_the_promise(world, seed):
    scenario = draw(random.Random(seed))
    run = world.run(scenario)
    assert run.code in (0, 1), run.log  # nothing is down, so there is a verdict
    for holds in PROPERTIES:
        holds(world, scenario, random.Random(seed), run.code)


def a_crippled_base_never_turns_red_green(project, seed):
    """Where a record of the base exists. Whatever cripples it, it then fails the very cases that the change breaks."""
    rng, shop = random.Random(seed), Shop(project)
    known, *others = rng.sample(CASES, len(CASES))
    broken = " ".join(others[: rng.choice([1, 1, 2, 4, 8])])
    flaw = ("packages", "failed install", "files", "variables", "outage")[seed % 5]
    workflow = ".github/workflows/evals.yml"
    project.write(workflow, "uses: org/evalgate/host@v1")
    project.write("requirements.txt", "model==1")
    shop.config(install="exit 1" if flaw == "failed install" else None)
    shop.breaks(known)
    shop.commit()
    shop.record()
    shop.breaks(f"{known} {broken}")
    if flaw != "failed install":
        assert shop.compare().code == 1  # against the true base

    variables = {"BROKEN": broken}
    if flaw == "packages":
        project.write("requirements.txt", "model==2")
    elif flaw == "variables":
        project.write(workflow, "uses: org/evalgate/host@v1\nenv: {MODEL: small}")
    elif flaw == "files":
        project.write("index/a", "")
        variables = {"NEEDS": "index/a", "NEEDED_BY": broken}
    elif flaw == "outage":
        variables = {"DOWN_OUTSIDE": str(project.folder), "NEEDED_BY": rng.choice([broken, " ".join(CASES)])}
    run = shop.compare(**variables)
    assert_outputs_agree(run)
    assert run.code in (1, 3), run.log
