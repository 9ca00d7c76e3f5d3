"""Serves all-MiniLM-L6-v2 on loopback, and sets `similar` beside the model's own cosine. See docs/reference/trust.md.

python benchmarks/similar.py EVALGATE    # needs onnxruntime, tokenizers 0.22, huggingface_hub and numpy
"""

import json
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
PAIRS = [
    ("A refund reaches your card within 5 days.", "You get your money back in five days."),
    ("A refund reaches your card within 5 days.", "A refund reaches your card within 50 days."),
    ("Shipping is free.", "Shipping is not free."),
    ("Shipping is free.", "Our office is in Lisbon."),
    ("Größe: 42 €", "Größe: 42 €"),
]
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.no_padding()
session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


def embedding(text: str) -> numpy.ndarray:
    ids = numpy.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
    return session.run(None, inputs)[0][0].mean(axis=0)


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"embedding": embedding(text).tolist()} for text in texts]}).encode())


with HTTPServer(("127.0.0.1", 0), Embeddings) as server, tempfile.TemporaryDirectory() as name:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rows = ({"id": at, "input": "?", "response": one, "expected": other} for at, (one, other) in enumerate(PAIRS))
    Path(name, "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = {
        "target": {"protocol": "recorded"},
        "embeddings": {"url": f"http://127.0.0.1:{server.server_port}"},
        "evals": [{"id": "e", "dataset": "rows.jsonl", "assert": [{"similar": "{{ expected }}"}]}],
    }
    Path(name, "evalgate.yml").write_text(json.dumps(config))
    subprocess.run([sys.argv[1], "run"], cwd=name, stdout=subprocess.DEVNULL)
    for attempt in map(json.loads, Path(name, "evalgate-results/attempts.jsonl").read_text().splitlines()):
        one, other = map(embedding, pair := PAIRS[int(attempt["case"]["id"].removeprefix("e/"))])
        direct, ours = one @ other / numpy.linalg.norm(one) / numpy.linalg.norm(other), attempt["checks"][0]["score"]
        print(f"{ours:.6f}, off by {abs(ours - direct):.0e}: {pair}")
