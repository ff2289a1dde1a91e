from actors import Once


async def nest(ctx):
    for _ in range(5000):
        ctx.state["a"] = [ctx.state.get("a")]


async def test_state_that_is_nested_too_deeply_fails_the_run_with_the_cause(lab):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(nest, Once(), id="deep"))
        assert (await scheduler.get("deep")).state == {}
    assert run.outcome == "failed"
    assert run.error.startswith("ValueError: state")
    assert "nested" in run.error
