"""The audit of the chaos run: holds what clients were told, and every final record, against the backend's ledger."""

import enum
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bench.servers import Gateway

from .backend import Attempt
from .clients import Claim, Exchange, Operation
from .faults import Fault
from .records import Record
from .settings import STORE_TIMEOUT

REQUIRED_SETTLED = 0.99
# In seconds: how long after a fault a gateway may still fail to write a response. It must find the store again, and a
# write that it began before that must time out.
AFTERMATH = 2 * STORE_TIMEOUT


class Finding(enum.Enum):
    TWICE = "took effect twice"
    FALSE_SUCCESS = "reported as done, but never ran"
    FALSE_FAILURE = "reported as failed or rejected, but had run"
    FALSE_FAILURE_ELSEWHERE = "- only by a lookup with another token than the one that ran it"
    WRONG_RESPONSE = "given a success that is not in the ledger"
    LOST = "acknowledged, but not replayed"
    NEVER_DELIVERED = "accepted and never delivered, outside an emptied store"
    OUT_OF_ORDER = "delivered out of order"
    FALSE_CANCELLATION = "reported cancelled but ran"
    STUCK = "still running, or still retried, at the end"

    RAN = "took effect"
    RETRIED = "sent more than once"
    REFRESHED = "sent with more than one token"
    GUARDED = "refused with credentials_changed"
    ACKNOWLEDGED = "acknowledged with a success"
    RESENT = "- and sent once more at the end"
    NOT_STORED = "- and left to a probe, since a fault kept the response from the store"
    ACCEPTED = "accepted by a queued route"
    CANCELLED = "- and reported cancelled"
    HELD_UP = "- and still unknown at the end, or behind one that is"
    EVER_UNKNOWN = "ever unknown"
    LEFT_UNKNOWN = "- and still unknown at the end"


MISSES = (
    Finding.TWICE,
    Finding.FALSE_SUCCESS,
    Finding.FALSE_FAILURE,
    Finding.WRONG_RESPONSE,
    Finding.LOST,
    Finding.NEVER_DELIVERED,
    Finding.OUT_OF_ORDER,
    Finding.FALSE_CANCELLATION,
    Finding.STUCK,
)


class Case(NamedTuple):
    """One operation, as its client, the backend and the gateways each know it."""

    operation: Operation
    effects: list[Attempt]
    records: list[Record]
    arrivals: list[float]  # Only of one that is in a line.


class Audit:
    def __init__(self, faults: list[Fault], alarms: list[str]) -> None:
        self.faults, self.alarms = faults, alarms
        self.found: defaultdict[Finding, list[Case]] = defaultdict(list)

    @property
    def settled_share(self) -> float:
        """The run makes no operator's call, so whatever was settled was settled with no person."""
        return 1 - len(self.found[Finding.LEFT_UNKNOWN]) / max(1, len(self.found[Finding.EVER_UNKNOWN]))

    def objections(self, operations: int) -> list[str]:
        """Why the run has failed, if it has."""
        reasons = [f"{len(self.found[miss]):,} {miss.value}" for miss in MISSES if self.found[miss]] + self.alarms
        if self.settled_share < REQUIRED_SETTLED:
            reasons.append(f"only {self.settled_share:.1%} of the unknown operations were settled")
        # A run in which little got through, or nothing was in doubt, has no misses and shows nothing.
        if len(self.found[Finding.ACKNOWLEDGED]) < operations / 2:
            reasons.append("under half of the operations were acknowledged")
        if not self.found[Finding.EVER_UNKNOWN]:
            reasons.append("no operation was ever unknown")
        if not self.found[Finding.CANCELLED]:
            reasons.append("no operation was cancelled")
        return reasons

    def examine(self, case: Case) -> None:
        for finding in (*course(case), *successes(case), *failures(case), *replays(case, self.faults)):
            self.found[finding].append(case)

    def examine_line(self, cases: list[Case]) -> None:
        """In the order in which they were accepted."""
        for position, case in enumerate(cases):
            for finding in deliveries(case, cases[:position]):
                self.found[finding].append(case)


def false_alarms(gateways: list[Gateway]) -> list[str]:
    """Each gateway logs every loss that it learns of, and its log outlives its restarts."""
    lines = (line for gateway in gateways for line in gateway.log.splitlines())
    return [f"a false alarm: {line}" for line in lines if "the store has lost records" in line]


def course(case: Case) -> Iterator[Finding]:
    """What the operation went through, and where it ended."""
    operation, effects, records, _ = case
    exchanges, states = operation.exchanges, [record.state for record in records]
    if effects:
        yield Finding.RAN
    if len(effects) > 1:
        yield Finding.TWICE
    if len(tokens := [each.token for each in exchanges if each.kind == "post"]) > 1:
        yield Finding.RETRIED
        if len(set(tokens)) > 1:
            yield Finding.REFRESHED
        if any(each.code == "credentials_changed" for each in exchanges):
            yield Finding.GUARDED
    if "unknown" in states:
        yield from (Finding.EVER_UNKNOWN, Finding.LEFT_UNKNOWN)
    elif any(record.was_unknown for record in records) or any(each.claim is Claim.UNKNOWN for each in exchanges):
        yield Finding.EVER_UNKNOWN
    if "running" in states or operation.is_overdue:
        yield Finding.STUCK


def successes(case: Case) -> Iterator[Finding]:
    operation, effects, records, _ = case
    ran_at = effects[0].arrived_at if effects else math.inf
    was_told_early = any(each.claim is Claim.DONE and each.received_at < ran_at for each in operation.exchanges)
    if was_told_early or (not effects and any(record.state == "completed" for record in records)):
        yield Finding.FALSE_SUCCESS
    genuine = [effect.response(source) for effect in effects for source in (b"backend", b"probe")]
    if any(each.body and each.body not in genuine for each in operation.exchanges):
        yield Finding.WRONG_RESPONSE


def failures(case: Case) -> Iterator[Finding]:
    operation, effects, records, _ = case
    denials = [each for each in operation.exchanges if each.claim is Claim.NOT_DONE]
    false = [denial for denial in denials if any(disproves(effect, denial) for effect in effects)]
    if effects and all(record.state in ("failed", "rejected") for record in records):  # Or it has no record.
        yield Finding.FALSE_FAILURE
    elif false:
        yield Finding.FALSE_FAILURE
        requests = [effect.request for effect in effects]
        tokens = [each.token for each in operation.exchanges if each.request in requests]
        if all(denial.kind in ("status", "result") and denial.token not in tokens for denial in false):
            yield Finding.FALSE_FAILURE_ELSEWHERE


def disproves(effect: Attempt, denial: Exchange) -> bool:
    """Whether "it did not take effect" was false at every moment at which it can have been said.

    An attempt that reached the backend after the request was sent may have begun after the response was made. One that
    arrived earlier counts even if it committed later, since nothing may be called failed while it can still commit.
    """
    return effect.request == denial.request or effect.arrived_at < denial.sent_at


def replays(case: Case, faults: list[Fault]) -> Iterator[Finding]:
    """The first success that a client got must be the one that is stored, and the one that is replayed."""
    operation, effects, records, _ = case
    if not (success := operation.first_success()):
        return
    yield Finding.ACKNOWLEDGED
    resent = [each for each in operation.exchanges[-1:] if each.kind == "resend"]
    if resent:
        yield Finding.RESENT
    if is_stored(success.body, records) and all(each.body == success.body for each in resent):
        return
    # A response that never reached the store leaves its operation unknown, until a probe supplies another.
    probed = effects[0].response(b"probe") if effects else b""
    is_recovering = is_stored(probed, records) or any(record.state == "unknown" for record in records)
    is_recovering &= all(each.claim is Claim.UNKNOWN or each.body == probed for each in resent)
    yield Finding.NOT_STORED if is_recovering and could_not_be_stored(success, faults) else Finding.LOST


def deliveries(case: Case, ahead: list[Case]) -> Iterator[Finding]:
    """`ahead` are those that its line had accepted before it was first sent."""
    operation, effects, records, arrivals = case
    is_reported_cancelled = any(each.claim is Claim.CANCELLED for each in operation.exchanges)
    is_cancelled = any(record.state == "cancelled" for record in records)
    if is_reported_cancelled:
        yield Finding.CANCELLED
    if effects and (is_reported_cancelled or is_cancelled):
        yield Finding.FALSE_CANCELLATION
    if arrivals and any(other.arrivals and other.arrivals[-1] > arrivals[0] for other in ahead):
        yield Finding.OUT_OF_ORDER
    if not any(each.is_acceptance for each in operation.exchanges):
        return
    yield Finding.ACCEPTED
    if not effects and not (is_cancelled and any(each.kind == "cancel" for each in operation.exchanges)):
        is_kept = any(record.state in ("queued", "unknown") for record in records)
        is_blocked = any(record.state == "unknown" for each in (*ahead, case) for record in each.records)
        yield Finding.HELD_UP if is_kept and is_blocked else Finding.NEVER_DELIVERED


def is_stored(body: bytes, records: list[Record]) -> bool:
    digest = hashlib.sha256(body).hexdigest()
    return any(record.digest == digest for record in records)


def could_not_be_stored(success: Exchange, faults: list[Fault]) -> bool:
    """Whether it was given while the store was down, or by a gateway that had just been paused."""
    return any(
        fault.began <= success.received_at <= fault.ended + AFTERMATH
        for fault in faults
        if fault.part == "store" or (fault.kind == "paused" and fault.port == success.port)
    )
