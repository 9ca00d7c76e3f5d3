from evalgate import case, includes


@case()
async def greets(t):
    await t.send("Hello")
    t.check(t.reply, includes("Hello"))
    await t.judge.closed_qa("Is polite.")
