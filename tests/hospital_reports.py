"""Reports as hospital systems send them. The patients and the words are model-written."""

import base64

from pydicom import Dataset, FileMetaDataset, uid

NORMAL = "FINDINGS: The lungs are clear. No pneumothorax. No pleural effusion."
PNEUMOTHORAX = "FINDINGS: There is a small right apical pneumothorax. No pleural effusion."
EFFUSION = "FINDINGS: There is a moderate left pleural effusion. No pneumothorax."


def segment(name, **fields):
    """`segment("OBR", f3="A1")` has A1 in OBR-3."""
    values = {int(field[1:]): value for field, value in fields.items()}
    return "|".join([name, *(str(values.get(n, "")) for n in range(1, max(values) + 1))])


def oru(
    accession,
    *lines,
    status="F",
    at="202503011200",
    patient=None,
    name="Okapi^Wendeline",
    charset="",
    **obr,
):
    """An ORU^R01. A line is its text, or its OBX-3 and its text. The patient is P + accession."""
    lines = [each if isinstance(each, tuple) else ("&GDT", each) for each in lines]
    fields = {"f3": accession, "f4": "^XR CHEST", "f7": "202503010800", "f24": "CR"}
    segments = [
        f"MSH|^~\\&|RIS|SITE|||{at}||ORU^R01|1|P|2.5||||||{charset}",
        segment("PID", f3=patient or f"P{accession}", f5=name, f7="19610203"),
        segment("OBR", **fields | {"f22": at, "f25": status} | obr),
        *(
            segment("OBX", f1=n, f2="TX", f3=code, f5=text, f11=status)
            for n, (code, text) in enumerate(lines, 1)
        ),
    ]
    return "\r".join(segments) + "\r"


def diagnostic_report(accession, text, kind="text/plain", **fields):
    identifier = {"type": {"coding": [{"code": "ACSN"}]}, "value": accession}
    form = {"contentType": kind, "data": base64.b64encode(text.encode()).decode()}
    stated = {"status": "final", "identifier": [identifier], "presentedForm": [form]}
    return {"resourceType": "DiagnosticReport", **stated, **fields}


def _code(value, meaning):
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = value, "DCM", meaning
    return [code]


def structured(path, accession, *parts, continuity="SEPARATE", **attributes):
    """A Basic Text SR with one section. A part is a text, or in a list a coded finding."""
    section = Dataset()
    section.RelationshipType, section.ValueType = "CONTAINS", "CONTAINER"
    section.ConceptNameCodeSequence = _code("121070", "Findings")
    section.ContinuityOfContent, section.ContentSequence = continuity, []
    for part in parts:
        item = Dataset()
        item.RelationshipType, item.ConceptNameCodeSequence = "CONTAINS", _code("121071", "Finding")
        if isinstance(part, list):
            item.ValueType, item.ConceptCodeSequence = "CODE", _code("1", part[0])
        else:
            item.ValueType, item.TextValue = "TEXT", part
        section.ContentSequence.append(item)
    report = Dataset()
    report.SOPClassUID, report.SOPInstanceUID = uid.BasicTextSRStorage, uid.generate_uid()
    report.StudyInstanceUID, report.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    report.Modality, report.AccessionNumber, report.PatientID = "SR", accession, f"P{accession}"
    report.CompletionFlag, report.VerificationFlag = "COMPLETE", "VERIFIED"
    report.ValueType, report.ContentSequence = "CONTAINER", [section]
    report.ConceptNameCodeSequence = _code("18748-4", "Diagnostic Imaging Report")
    for keyword, value in attributes.items():
        setattr(report, keyword, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    report.file_meta = FileMetaDataset()
    report.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    report.save_as(path, enforce_file_format=True)
    return path
