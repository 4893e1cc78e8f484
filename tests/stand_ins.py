"""Small wheels that stand for large ones."""

import zipfile

OVERREAD = """
import json, os, sys, time

def main():
    if "_OVERREAD_COMPLETE" in os.environ or sys.argv[1] == "--version":
        print("{version}")
    elif sys.argv[1] == "doctor":
        print(json.dumps({{"ok": True, "checks": []}}))
    elif sys.argv[1] == "selftest":
        print(json.dumps({{"ok": {sound}, "controls": [{{"ok": {sound}}}]}}))
        sys.exit(not {sound})
    else:
        print("running", flush=True)
        time.sleep(600)
"""


def wheel(folder, name, version, files=(), about=""):
    info = f"{name}-{version}.dist-info"
    files = {
        **{path.replace("INFO", info): text for path, text in dict(files).items()},
        f"{info}/METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{about}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for inside, text in files.items():
            archive.writestr(inside, text)
    return path


def overread_wheel(folder, version, sound=True):
    """It answers the installer, and its self-test passes if it is `sound`."""
    files = {
        "overread.py": OVERREAD.format(version=version, sound=sound),
        "INFO/entry_points.txt": "[console_scripts]\noverread = overread:main\n",
    }
    return wheel(folder, "overread", version, files)
