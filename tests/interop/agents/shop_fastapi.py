"""A FastAPI app whose tokens expire without warning, with one route that answers and one that gives a receipt."""

import asyncio
import secrets
import time
from collections import defaultdict
from typing import Annotated

from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Response
from fastapi.security import HTTPBasic, HTTPBasicCredentials, OAuth2PasswordBearer
from pydantic import BaseModel

app = FastAPI()
expiries, chats, jobs = {}, defaultdict(list), {}


class Question(BaseModel):
    text: str
    chat: str


@app.post("/token")
def token(client: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())]):
    if client.password != "the-client-secret":
        raise HTTPException(401)
    expiries[granted := secrets.token_hex()] = time.monotonic() + 1
    return {"access_token": granted, "token_type": "bearer"}


@app.get("/tokens")
def tokens():
    return len(expiries)


def signed_in(granted: Annotated[str, Depends(OAuth2PasswordBearer("/token"))]):
    if time.monotonic() > expiries.get(granted, 0):
        raise HTTPException(401, "The token has expired")


@app.post("/chat", dependencies=[Depends(signed_in)])
async def chat(question: Question):
    await asyncio.sleep(1.1)
    chats[question.chat].append(question.text)
    if question.text.startswith("refund"):
        call = {"tool": "refund", "args": {"order": int(question.text.split()[-1])}}
        return {"answer": "The tool said: done", "steps": [call]}
    return {"answer": f"You began with: {chats[question.chat][0]}", "steps": []}


@app.post("/jobs", status_code=202)
def submit(question: Question, tasks: BackgroundTasks, response: Response):
    async def work():
        jobs[key] = {"status": "completed"} | await chat(question)

    jobs[key := secrets.token_hex()] = {"status": "running"}
    tasks.add_task(work)
    response.headers["Location"] = f"/jobs/{key}"


@app.get("/jobs/{key}")
def job(key: str):
    return jobs[key]
