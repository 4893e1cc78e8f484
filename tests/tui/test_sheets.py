"""The ingest screens ask for a finding's name, and show how readers' rows were combined."""

from exports import film


async def test_a_vague_column_is_named_and_the_disagreement_is_shown(tui, vault, tmp_path):
    film(tmp_path / "export" / "a", AccessionNumber="A")
    (sheet := tmp_path / "s.csv").write_text("Accession,Reader,Target\nA,X,1\nA,Y,1\nA,Z,0\n")
    async with tui(size=(110, 36)) as user:
        await user.sees("Press i")
        await user.press("i")
        await user.fill(tmp_path / "export", sheet, "", "", "chest")
        await user.press("enter")
        await user.sees("name no finding: Target")
        await user.press("end", "enter", "home", "enter")
        await user.sees("Which finding?")
        await user.fill("Mass")
        await user.sees("finding mass", "mass: 1 of 1 (1 positive, 0 negative, 0 unlabelled)")
        await user.press("i")
        await user.sees("1 image of 1 patient", "A label needs a majority", "mass: 1 of 1")
