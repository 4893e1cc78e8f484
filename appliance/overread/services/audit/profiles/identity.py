"""Makes a profile part of the audited model's identity."""

from dataclasses import replace

from overread.core.errors import ProfileError
from overread.core.hashing import digest
from overread.core.messages import CandidateHandle
from overread.core.model_info import DraftsInfo
from overread.core.profile import Profile


def with_profile(candidate: CandidateHandle, profile: Profile | None) -> CandidateHandle:
    """Return the model as it is deployed. It shares no reply with any other deployment."""
    if profile is None:
        return candidate
    info = candidate.info
    if isinstance(info, DraftsInfo):
        raise ProfileError(
            "A vendor's product is sent nothing here, so it takes no profile.",
            remedy="Leave the profile out. If the product saw prior studies, give --saw-priors.",
        )
    own = info.own_identity
    return replace(candidate, info=info.replace(identity=digest([own, profile]), unprofiled=own))
