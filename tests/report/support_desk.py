"""A pull request with something in every part of the report: a baseline, a trend, tools, a judge and an outage."""

import hashlib
import re
import time
from collections import Counter

from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response, Server

CITIES = ["Oslo", "Lima", "Accra", "Hanoi", "Quito", "Perth", "Cairo", "Osaka", "Porto", "Tunis", "Sofia", "Dakar"]
REFUND = {
    "id": "refund",
    "description": "Refunds an order with the tool, and says how long it takes.",
    "tags": ["smoke"],
    "critical": True,
    "turns": [
        {
            "send": "The tent from order 42 arrived torn. I want my money back.",
            "assert": [{"called_tool": "refund", "with": {"order": 42}}, {"closed_qa": "Apologises and takes action."}],
        },
        {"send": "How long will it take?", "assert": [{"matches": r"\d+ days"}]},
    ],
}
SHIPPING = {
    "id": "shipping",
    "description": "Quotes the delivery time for each city.",
    "dataset": "cities.jsonl",
    "send": "When would a parcel reach {{ id }}?",
    "assert": [{"number": "{{ days }}", "extract": r"(\d+) days"}],
}
STOCK = {"id": "stock", "send": "Is the blue lantern in stock?", "assert": [{"contains": "in stock"}]}


def said(text, **fields):
    return Response(completion(text, **fields).body | {"model": "support-bot"})


def desk(*, broken, pause_s):
    asked = Counter()

    def reply(message):
        asked[message] += 1
        times = asked[message]
        time.sleep(pause_s * (1 + broken + (sum(message.encode()) + 2 * times) % 5))
        if city := re.search(r"reach (\w+)", message):
            wrong = broken and (city[1] == "Lima" or (city[1] == "Perth" and times == 2))
            text = f"A parcel reaches {city[1]} in {len(city[1]) + 3 * wrong} days."
            return said(text, usage=(400 + 150 * broken + 37 * CITIES.index(city[1]), 14))
        if "lantern" in message:
            return Response({"error": "the inventory service is down"}, 503) if broken else "Yes, it is in stock."
        if "How long" in message:
            return said("The money is back on your card within 5 days.", usage=(910, 12))
        if broken:
            tools = [("find_order", {"order": 42})]
            return said("Please write to our support team about that.", tools=tools, usage=(830, 31))
        tools = [("refund", {"order": 42, "reason": "damaged"})]
        return said("I am sorry about the tent. I have refunded order 42.", tools=tools, usage=(640, 38))

    return Agent(reply)


def judge(request):
    choice, reason = "no", "It sends the customer elsewhere, with no apology."
    if b"I am sorry" in request.body:
        choice, reason = "yes", "It apologises and refunds the order."
    return completion(None, tools=[("record_verdict", {"reason": reason, "choice": choice})])


def pull_request(project, *, earlier_runs=2, pause_s=0, **settings):
    """Runs the base branch `earlier_runs` times, each against the one before, and then the broken agent."""
    project.write("cities.jsonl", [{"id": city, "days": len(city)} for city in CITIES])
    baseline = []
    with Server(judge) as judging:
        config = {
            "target": {"model": "support-bot", "price": {"input_per_mtok": 3, "output_per_mtok": 15}},
            "judge": {"url": judging.url, "model": "grader"},
            "evals": [REFUND, SHIPPING, STOCK],
            "repeats": 3,
            "retries": 0,
        }
        project.config(config | settings)
        for number in range(earlier_runs + 1):
            with desk(broken=number == earlier_runs, pause_s=pause_s) as agent:
                commit = {"GITHUB_SHA": hashlib.sha1(bytes(number)).hexdigest()}
                run = project.run("--url", agent.url, "--out", f"run-{number}", *baseline, env=commit)
            baseline = ["--baseline", run.out]
    return run
