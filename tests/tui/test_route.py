"""The general route, chosen in the form that starts an audit."""


async def test_weights_are_forced_onto_the_general_route(tui, chest, tmp_path):
    async with tui(size=(120, 50)) as user:
        await user.sees("chest")
        await user.press("a")
        await user.sees("Cohort chest")
        await user.type("a weights folder…")
        await user.press("down")
        await user.fill(tmp_path)
        await user.type("general")
        await user.press("ctrl+s")
        await user.sees("Estimate", "Route general", "Criteria")
