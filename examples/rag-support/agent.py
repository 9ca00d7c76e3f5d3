"""A stand-in for a support agent that retrieves articles and can refund an order. Put yours in its place."""

import json
import re
from pathlib import Path

ORDERS = Path(__file__).with_name("orders.json")
ARTICLES = {
    "refunds": "A refund reaches your card within 5 days.",
    "invoices": "Invoices are sent by email on day 1 of each month.",
    "shipping": "Shipping is free from 50 dollars.",
}


def answer(message, messages):
    said = " ".join(each["content"] for each in messages if each["role"] == "user")
    if "money back" in said:
        return _refund(re.findall(r"order (\d+)", said))
    found = [{"id": name, "text": text} for name, text in ARTICLES.items() if name[:6] in message.lower()]
    search = {"name": "search", "arguments": {"query": message}, "result": found}
    reply = " ".join(each["text"] for each in found) or "Sorry, I cannot help with that."
    return {"reply": reply, "context": found, "tool_calls": [search]}


def _refund(orders):
    if not orders:
        return {"reply": "Which order was it?", "tool_calls": []}
    ORDERS.write_text(json.dumps(json.loads(ORDERS.read_text()) | {orders[-1]: "refunded"}))
    arguments = {"order": int(orders[-1])}
    calls = [
        {"name": "find_order", "arguments": arguments, "result": {"state": "paid"}},
        {"name": "refund", "arguments": arguments, "result": {"state": "refunded"}},
    ]
    return {"reply": f"I have refunded order {orders[-1]}.", "tool_calls": calls}
