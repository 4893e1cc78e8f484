"""Archives on loopback that misbehave on request, as real ones cannot be made to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.sop_class import (
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelGet,
)

from pacs_studies import encoded

_INDEXED = ("AccessionNumber", "StudyInstanceUID", "PatientID", "StudyDate", "StudyTime")


class Shelf:
    """The films of an archive. It matches accession numbers loosely, by their start.

    `faults` are used up, one by each retrieval: an HTTP status, "cut", "short", or None.
    `sends` maps a study's UID to what is sent in place of its films.
    """

    def __init__(self, films):
        self.films, self.faults, self.sends = list(films), [], {}
        self.queries, self.retrieved, self.headers, self.status = [], [], [], 200

    def find(self, keys):
        self.queries.append(keys)
        first, _, last = (keys.get("StudyDate") or "0-9").partition("-")
        for study in dict.fromkeys(each.StudyInstanceUID for each in self.films):
            film, *others = self._of(study)
            if (
                film.AccessionNumber.startswith(keys.get("AccessionNumber", ""))
                and keys.get("PatientID", "") in ("", film.PatientID)
                and first <= film.StudyDate <= last
            ):
                match = Dataset()
                match.update({keyword: film.get(keyword) for keyword in _INDEXED})
                match.NumberOfStudyRelatedInstances = 1 + len(others)
                yield match

    def retrieve(self, study):
        self.retrieved.append(self._of(study)[0].AccessionNumber)
        fault = self.faults.pop(0) if self.faults else None
        films = self.sends.get(study) or self._of(study)
        return fault, films[:-1] if fault in ("cut", "short") else films

    def _of(self, study):
        return [each for each in self.films if each.StudyInstanceUID == study]


class _Web(BaseHTTPRequestHandler):
    def do_GET(self):
        shelf, url = self.server.shelf, urlsplit(self.path)
        shelf.headers.append(self.headers)
        if shelf.status != 200:
            return self._answer(shelf.status, {"Location": f"{shelf.source}/moved"}, b"Quixote")
        if url.path.endswith("/studies"):
            found = [each.to_json_dict() for each in shelf.find(dict(parse_qsl(url.query)))]
            return self._answer(200, {}, json.dumps(found).encode()) if found else self._answer(204)
        fault, films = shelf.retrieve(url.path.rpartition("/")[2])
        if isinstance(fault, int):
            return self._answer(fault, {"Retry-After": "7"})
        opening = b"--B\r\nContent-Type: application/dicom\r\n\r\n"
        files = (each if isinstance(each, bytes) else encoded(each) for each in films)
        body = b"".join(opening + each + b"\r\n" for each in files)
        kind = {"Content-Type": 'multipart/related; type="application/dicom"; boundary="B"'}
        self._answer(200, kind, body + (opening + b"half" if fault == "cut" else b"--B--"))

    def _answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for header in dict(headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def web_archive(films, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Web) as server:
        server.shelf = shelf = Shelf(films)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        shelf.source = f"http{'s' if tls else ''}://127.0.0.1:{server.server_address[1]}/dicom-web"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield shelf
        finally:
            server.shutdown()


@contextmanager
def dimse_archive(films):
    shelf, entity = Shelf(films), AE("PACS")

    def find(event):
        keys = {each.keyword: str(each.value or "") for each in event.identifier}
        yield from ((0xFF00, match) for match in shelf.find(keys))

    def get(event):
        fault, films = shelf.retrieve(event.identifier.StudyInstanceUID)
        yield len(films) + (fault == "cut")
        yield from ((0xFF00, each) for each in films)
        if fault == "cut":
            event.assoc.abort()

    entity.add_supported_context(StudyRootQueryRetrieveInformationModelFind)
    entity.add_supported_context(StudyRootQueryRetrieveInformationModelGet)
    entity.add_supported_context(
        uid.ComputedRadiographyImageStorage, uid.ExplicitVRLittleEndian, False, True
    )
    handlers = [(evt.EVT_C_FIND, find), (evt.EVT_C_GET, get)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    shelf.source = f"dicom://PACS@127.0.0.1:{server.server_address[1]}"
    try:
        yield shelf
    finally:
        entity.shutdown()
