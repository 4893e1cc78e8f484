"""This module is the command line of `install.sh` and `overread-setup`."""

import argparse
import os
import sys
from pathlib import Path

from overread_setup import Refusal, actions
from overread_setup.layout import Installation


def main() -> int:
    given = _parser().parse_args()
    os.umask(0o022)  # whoever installs it, others run it
    installation = Installation(given.prefix.expanduser().resolve())
    try:
        match given.action:
            case "install":
                bundle = actions.verify_bundle(installation, given.bundle, given.fingerprint)
                if not given.check:
                    actions.install(installation, bundle, given.record_key)
            case "list":
                actions.show(installation)
            case "rollback":
                actions.roll_back(installation, given.version, given.record_key)
            case "remove":
                actions.remove(installation, given.version, given.record_key)
            case "uninstall":
                actions.uninstall(installation, given.record_key)
    except Refusal as refusal:
        print(f"Error: {refusal.cause}\n{refusal.remedy}", file=sys.stderr)
        return refusal.code
    except OSError as error:
        remedy = "Check the path, its permissions and the free disk space."
        print(f"Error: {error}.\n{remedy}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    usual = "/usr/local" if os.geteuid() == 0 else "~/.local"
    shared.add_argument(
        "--prefix",
        type=Path,
        default=os.environ.get("OVERREAD_PREFIX") or usual,
        metavar="DIR",
        help="where overread is installed (default: %(default)s)",
    )
    shared.add_argument(
        "--record-key",
        type=Path,
        metavar="PEM",
        help="sign the record with this private key (default: the installation's own)",
    )
    parser = argparse.ArgumentParser(prog="overread-setup", description="It never changes a vault.")
    each = parser.add_subparsers(dest="action", required=True)

    def action(name: str, does: str) -> argparse.ArgumentParser:
        return each.add_parser(name, help=does, description=does, parents=[shared])

    install = action("install", "Verify a bundle, install it beside any other, and test it.")
    install.prog = "install.sh"
    install.add_argument("--bundle", type=Path, required=True, help=argparse.SUPPRESS)
    install.add_argument(
        "--fingerprint", help="of the builder's key (default: that of the last bundle installed)"
    )
    install.add_argument("--check", action="store_true", help="only verify the bundle")
    action("list", "Show the versions that are installed.")
    action("rollback", "Use the previous version, or a named one.").add_argument(
        "version", nargs="?"
    )
    action("remove", "Delete a version that is not in use.").add_argument("version")
    action("uninstall", "Delete every version. Records, vaults and models folders stay.")
    return parser
