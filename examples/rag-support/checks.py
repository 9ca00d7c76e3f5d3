import json
from pathlib import Path

ORDERS = Path(__file__).with_name("orders.json")


def add_order():
    ORDERS.write_text(json.dumps({"42": "paid"}))


def remove_order():
    ORDERS.unlink()


def is_brief(t):
    return {"pass": len(t.reply.split()) <= 40, "detail": f"{len(t.reply.split())} words"}
