from evalgate import case, includes


@case(target="chat")
async def greets(t):
    await t.send("Hello")
    t.check(t.reply, includes("Hello"))
    await t.judge.closed_qa("Is polite.")


@case(target="chat", dataset="../chats.jsonl")
async def echoes(t):
    for message in t.user_turns if t.input else ["two"]:
        await t.send(message)
    t.check(t.reply, includes(t.expected))
