from evalgate import case


@case()
async def passes(t):
    await t.send("Python passes")
    await t.judge.closed_qa("Is polite.")
    await t.judge.closed_qa("Is brief.")


@case()
async def fails(t):
    await t.send("Python fails")
    await t.judge.closed_qa("Is rude.")
    await t.judge.closed_qa("Is brief.")


@case()
async def soft(t):
    await t.send("Python soft")
    await t.judge.closed_qa("Is brief.")
    (await t.judge.closed_qa("Is rude.")).soft()


@case()
async def branches(t):
    await t.send("Python branches")
    brief = await t.judge.closed_qa("Is brief.")
    if not brief.passed:
        (await t.judge.closed_qa("Is rude.")).soft()
    await t.judge.closed_qa("Is polite.")


@case(dataset="../numbers.csv")
async def counts(t):
    await t.send(t.input)
    await t.judge.closed_qa("Is brief.")
