"""A year of reports, of which only the listed studies ever get images."""

import csv

from exports import Site, film
from overread.services.cohorts.choosing import ChoiceOptions, choose
from overread.services.cohorts.reports.taking import ReportOptions
from reported_wards import FINDINGS, report


def year(count=600):
    """Each study as (number, read, truth). A pneumothorax always comes with an effusion.

    Of 600, 60 are read as pneumothorax, of which 12 are none, and 180 as effusion.
    """
    for n in range(count):
        read = "ny"[n % 10 < 3] + "ny"[n % 10 == 0]
        yield n, read, read[0] + ("n" if n % 50 == 0 else read[1])


def with_reports(folders, vault, scratch, studies, columns=lambda n: {}):
    rows = [
        {"AccessionNumber": f"00{n:04}", "PatientID": f"P{n}", "report": report(n, *labels)}
        | columns(n)
        for n, *labels in studies
    ]
    with (scratch / "reports.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    site = Site(folders, vault, scratch)
    site(paths=[], reports=ReportOptions([scratch / "reports.csv"], FINDINGS))
    return site


def numbers_in(path):
    return [int(row["AccessionNumber"]) for row in csv.DictReader(path.read_text().splitlines())]


def listed(site, name="list.csv", **options):
    choice = choose(site.vault, "chest", ChoiceOptions(**options), site.scratch / name)
    return choice, numbers_in(site.scratch / name)


def pulled(site, numbers):
    for n in numbers:
        about = {"PatientID": f"P{n}", "PatientSex": "FM"[n // 10 % 2]}
        film(site.export / f"{n}.dcm", AccessionNumber=f"00{n:04}", **about)
    site()
