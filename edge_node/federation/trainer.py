"""A job's learner on this plant's labelled recordings, and what becomes of the model at the end."""

import logging
import secrets

import msgspec

from edge_node.diagnosis.acceptance import offer_model
from edge_node.federation import folder as files
from edge_node.federation.config import Membership
from edge_node.learning.learner import Learner
from edge_node.learning.plan import Plan
from edge_node.store import Store
from protocol.errors import InputError
from protocol.jobs import MemberJob
from protocol.plant_rounds import Advanced

log = logging.getLogger(__name__)

_NO_LABELS = "it had no labels when the job began, so it only follows the model"
_UNSUITABLE = "its labels are not the job's classes, or its recordings do not suit; its log says which"


def _read_plan(data: bytes) -> Plan:
    try:
        return msgspec.json.decode(data, type=Plan)
    except msgspec.DecodeError as error:
        raise InputError(f"this release of fedvib cannot read the job's plan: {error}") from error


class StoreTrainer:
    def __init__(self, membership: Membership, store: Store) -> None:
        self._membership, self._store = membership, store
        self.excuse = ""

    def prepare(self, job: MemberJob) -> Learner:
        plan, seed = _read_plan(job.plan), self._membership.seed
        learner = Learner(
            plan, self._store.recordings.training(), secrets.randbits(32) if seed is None else seed
        )
        if (learner.size, len(learner.start_state(0))) != (job.public.terms.size, job.public.state_size):
            raise InputError("this release of fedvib builds the job's model with another size")
        self._learner, self.excuse = learner, _UNSUITABLE if learner.left_out else _NO_LABELS
        return learner

    def advanced(self, progress: Advanced) -> None:
        job, folder, keep = progress.job, self._membership.folder, self._membership.keep_states
        steps, step, serial = job.public.terms.steps, progress.step, job.public.serial
        if progress.clipped_share > 0.01:
            log.warning(
                "step %d: %.1f%% of the updates' values were clipped", step, 100 * progress.clipped_share
            )
        kept = steps and step * keep // steps > (step - 1) * keep // steps
        if not (kept or 0 < step == steps):
            return
        trained = files.Trained(1, serial, step, job.plan, progress.state.tobytes())
        if kept:
            (folder / files.STATES).mkdir(exist_ok=True)
            files.save(folder / files.STATES / f"{step}.msgpack", trained)
        if step == steps:
            verdict = offer_model(self._store, self._learner.export(progress.state), f"job {serial}")
            files.save(folder / files.LAST_MODEL, trained)
            log.info("job %d is finished, and %s", serial, verdict)
