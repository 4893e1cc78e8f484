"""Who may do what. Every change and view names an action here, so the commands and the UI agree.

The program enforces this. Cryptography does not: each user's passphrase opens the same data key.
"""

from collections.abc import Collection, Iterable

from overread.core.errors import VaultError

ROLES = {
    "admin": "manages users and keys, backs up, erases",
    "operator": "takes in studies, runs audits, backs up",
    "reviewer": "grades replies and pairs, overrides the judge, corrects labels",
    "signer": "signs reports",
    "auditor": "reads results and the log, and sees no patient's data",
}
RECOVERY_ROLE = "recovery"
"""The role that only the recovery key holds."""

_ALL = tuple(ROLES)
_SEE_CASES = ("operator", "reviewer", "signer")

_ALLOWED: dict[str, tuple[str, ...]] = {
    "annex.export": ("signer",),
    "case.export": _SEE_CASES,
    "case.view": _SEE_CASES,
    "cohort.*": ("operator",),
    "cohort.count": _SEE_CASES,
    "compare.view": _ALL,
    "erase.*": ("admin",),
    "image.*": ("operator",),
    "image.view": _SEE_CASES,
    "ingest.*": ("operator",),
    "keys.*": ("admin",),
    "labels.attach": ("operator",),
    "listen.*": ("operator",),
    "log.*": ("admin", "auditor"),
    "pairs.mine": ("operator",),
    "pairs.review": ("reviewer",),
    "pairs.view": _SEE_CASES,
    "plan.check": _ALL,
    "pull.*": ("operator",),
    "report.*": ("signer",),
    "results.*": _ALL,
    "review.*": ("reviewer",),
    "review.agreement": _ALL,
    "review.draw": ("operator", "reviewer"),
    "run.*": ("operator",),
    "user.*": ("admin",),
    "user.passphrase": _ALL,
    "user.recover": (RECOVERY_ROLE,),
    "vault.backup": ("admin", "operator"),
    "vault.check": ("admin", "operator", "auditor"),
    "vault.create": ("admin",),
    "vault.restore": ("admin", RECOVERY_ROLE),
    "vault.unlock": _ALL,
}


class Refused(VaultError):
    """The user's roles do not allow it."""


def roles_for(action: str) -> tuple[str, ...]:
    """Return the roles of which any one allows the action, or none if it is not listed."""
    return _ALLOWED.get(action) or _ALLOWED.get(f"{action.partition('.')[0]}.*", ())


def allows(held: Collection[str], action: str) -> bool:
    """Say whether these roles allow the action. One not listed needs every role, to fail safe."""
    if needed := roles_for(action):
        return any(role in held for role in needed)
    return all(role in held for role in ROLES)


def refusal(user: str, held: Collection[str], action: str) -> Refused:
    if not held:
        return Refused(
            f"{user} was removed, or has a new passphrase, since the vault was unlocked.",
            remedy="Unlock it again.",
        )
    needed = " or ".join(role for role in roles_for(action) if role in ROLES)
    takes = f"the {needed} role" if needed else "every role"
    return Refused(
        f"{user} may not do this ({action}): it takes {takes}.",
        remedy="Give --user someone who may, or ask an admin to run `overread user roles`.",
    )


def checked_roles(names: Iterable[str]) -> tuple[str, ...]:
    """Return the named roles in their usual order. There must be at least one, and none unknown."""
    asked = {name.lower() for name in names}
    if unknown := asked - set(ROLES):
        cause = f"There is no role named {min(unknown)}."
    elif not asked:
        cause = "A user needs a role."
    else:
        return tuple(role for role in ROLES if role in asked)
    raise VaultError(cause, remedy=f"Choose from: {', '.join(ROLES)}.")
