"""A function whose first turn starts a worker, of the kind that WORKER names. Each message is a job for it."""

import asyncio
import contextvars
import multiprocessing
import os
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

from by_hand import CHAT, refund, tracer

pool = ThreadPoolExecutor(1)  # it is collected as the interpreter ends
workers = []


def do(job):
    if job == "refund":
        refund()


def in_a_task(take, handle=do):
    async def work():
        while True:
            handle(await take())

    workers.append(asyncio.create_task(work()))


def in_a_thread(jobs):
    def work():
        while True:
            do(jobs.get())

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return jobs.put


def task():
    jobs = asyncio.Queue()
    in_a_task(jobs.get)
    return jobs.put_nowait


def task_with_a_timeout():
    jobs = asyncio.PriorityQueue()
    in_a_task(lambda: asyncio.wait_for(jobs.get(), 60))
    return jobs.put_nowait


def task_that_reads_in_a_pool():
    jobs = queue.Queue()

    def next_job():
        try:
            return jobs.get(timeout=0.1)
        except queue.Empty:
            return None

    in_a_task(lambda: asyncio.get_running_loop().run_in_executor(pool, next_job))
    return jobs.put


def two_stages():
    jobs = asyncio.Queue()
    in_a_task(jobs.get, handle=task())
    return jobs.put_nowait


def task_with_an_event():
    jobs = []
    has_jobs = asyncio.Event()

    async def take():
        while not jobs:
            has_jobs.clear()
            await has_jobs.wait()
        return jobs.pop(0)

    def put(job):
        jobs.append(job)
        has_jobs.set()

    in_a_task(take)
    return put


def thread():
    return in_a_thread(queue.Queue())


def thread_with_a_simple_queue():
    return in_a_thread(queue.SimpleQueue())


def thread_with_a_queue_between_processes():
    return in_a_thread(multiprocessing.Queue())


hand_over = None


async def answer(message):
    global hand_over
    hand_over = hand_over or globals()[os.environ["WORKER"]]()
    hand_over(message)
    pool.submit(int)
    tracer.start_span("chat", attributes=CHAT).end()
    return "Done."
