#!/usr/bin/env python3
"""Pays through oncegate at most once, however often this program is run, killed or cut off.

    API_TOKEN=secret examples/client.py http://127.0.0.1:8080/charges checkout-1042 '{"amount": 500}'

Prints what to tell the user, and exits with 0 only if the payment was made. On a route with a queue, it waits for the
delivery, and --cancel takes the payment back while it is still queued. docs/clients.md explains each step.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import sqlite3
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

TELL_THE_USER = {
    "paid": "Your payment was made.",
    "refused": "Your payment was not accepted, and you have not been charged.",
    "cancelled": "Your payment was cancelled, and you have not been charged.",
    "queued": "We have your payment, and will make it shortly. Please do not pay again.",
    "pending": "We could not confirm your payment yet. Please do not pay again.",
    "unknown": "Your payment may have been made. Please do not pay again.",
    "expired": "We can no longer confirm this payment here. Check your statement before you pay again.",
}


@dataclass
class Answer:
    status: int = 0  # 0 means that no response arrived.
    code: str = ""  # Only the gateway's own errors have a code.
    retry_after: int = 0
    is_replay: bool = False
    state: str = ""  # It is known for an acceptance by a queue, a status, and an error that is replayed.


@dataclass
class Payment:
    url: SplitResult
    token: str
    key: str
    body: str
    protected_until: float
    deadline: float
    is_accepted: bool = False

    def settle(self, step: Callable[[], tuple[str, Answer]]) -> str:
        ceiling = 0.5
        while True:
            outcome, answer = step()
            pause = answer.retry_after + random.uniform(0, ceiling)
            if outcome != "pending":
                return outcome
            if time.monotonic() + pause >= self.deadline:
                return "queued" if self.is_accepted else "pending"
            time.sleep(pause)
            step, ceiling = step if step == self.cancel else self.resume, min(2 * ceiling, 10)

    def send(self) -> tuple[str, Answer]:
        answer = self.call("POST", f"{self.url.path}?{self.url.query}".removesuffix("?"), self.body)
        if answer.state and not answer.is_replay:  # A queue has accepted it, which is not yet a payment.
            self.is_accepted = True
            return "pending", answer
        return judge(answer) or "refused", answer

    def resume(self) -> tuple[str, Answer]:
        wait = min(max(self.deadline - time.monotonic(), 0) / 2, 5)
        answer = self.call("GET", f"/_oncegate/result{self.url.path}?key={self.key}&wait={wait * 1000:.0f}ms")
        if answer.code == "no_result" and self.is_accepted:
            return "refused", answer  # The queue has given up.
        if answer.code == "no_record" and time.time() >= self.protected_until:
            return "expired", answer  # The record of a success may have expired, so a resend could pay twice.
        if answer.code in ("no_record", "no_result"):
            return self.send()
        return judge(answer) or "unknown", answer  # A rejected lookup says nothing about the payment.

    def cancel(self) -> tuple[str, Answer]:
        answer = self.call("DELETE", f"/_oncegate/status{self.url.path}?key={self.key}")
        if answer.state == "cancelled":
            return "cancelled", answer
        if answer.code == "too_late":
            answer = self.call("GET", f"/_oncegate/result{self.url.path}?key={self.key}")
        return judge(answer) or "unknown", answer

    def call(self, method: str, target: str, body: str = "") -> Answer:
        connect = http.client.HTTPSConnection if self.url.scheme == "https" else http.client.HTTPConnection
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        patience = min(max(self.deadline - time.monotonic(), 0.1), 35)  # 35 s is just over the route's timeout.
        try:
            with contextlib.closing(connect(self.url.netloc, timeout=patience)) as link:
                link.request(method, target, body.encode(), headers | {"Idempotency-Key": self.key})
                answer = link.getresponse()
                text, wait = answer.read(), answer.getheader("Retry-After", "")
        except (OSError, http.client.HTTPException):
            return Answer()
        is_problem = answer.getheader("Content-Type") == "application/problem+json"
        code = json.loads(text).get("code", "") if is_problem else ""
        is_replay = answer.getheader("Idempotent-Replayed") == "true"
        state = ""
        with contextlib.suppress(ValueError, KeyError, TypeError):
            status = json.loads(text)
            state = status["state"] if status["key"] == self.key and "attempts" in status and not is_replay else ""
        if is_replay and answer.status >= 400:
            state = self.call("GET", f"/_oncegate/status{self.url.path}?key={self.key}").state
        return Answer(answer.status, code, int(wait) if wait.isdecimal() else 0, is_replay, state)


def judge(answer: Answer) -> str | None:
    """Returns None if the request was rejected."""
    if answer.is_replay and answer.status >= 400:  # A route may store a decline, and a queue stores a refusal.
        return "refused" if answer.status == 402 or answer.state == "failed" else "unknown"
    if 200 <= answer.status < 300 or answer.is_replay or answer.code == "answer_unavailable":
        return "paid"
    if answer.code == "cancelled":
        return "cancelled"
    if answer.code in ("outcome_unknown", "upstream_no_answer", "credentials_changed", "key_reused", "key_too_old"):
        return "unknown"
    if answer.status in (301, 302, 303):
        return "pending"  # A redirect may follow a payment, or lead to a sign-in page. The lookup tells which.
    if answer.status in (0, 408, 429, 499) or answer.status >= 500 or answer.code in ("in_progress", "attempt_failed"):
        return "pending"
    return None


def pay(args: argparse.Namespace, token: str) -> str:
    journal = sqlite3.connect(args.journal, isolation_level=None)
    journal.execute("create table if not exists actions (name text primary key, key, request, began, outcome)")
    # Save the key to disk before sending anything. If the action already has a key, that key is kept.
    request = f"{args.url.geturl()} {args.body}"
    entry = (args.action, str(uuid.uuid4()), request, time.time())
    is_new = journal.execute("insert or ignore into actions values (?, ?, ?, ?, null)", entry).rowcount == 1
    _, key, first, began, outcome = journal.execute("select * from actions where name = ?", [args.action]).fetchone()
    if request != first:
        sys.exit(f"{args.action} began with another request: {first}")
    if outcome not in ("paid", "refused", "cancelled"):
        payment = Payment(args.url, token, key, args.body, began + args.retention, time.monotonic() + args.deadline)
        payment.is_accepted = outcome == "queued"
        if args.cancel:
            outcome = "cancelled" if is_new else payment.settle(payment.cancel)
        else:
            outcome = payment.settle(payment.send if is_new else payment.resume)
        journal.execute("update actions set outcome = ? where key = ? and outcome is not 'paid'", [outcome, key])
    return str(outcome)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", type=urlsplit)
    parser.add_argument("action", help="names what the user did, such as one checkout")
    parser.add_argument("body")
    parser.add_argument("--cancel", action="store_true", help="cancels the action, if it is still queued")
    parser.add_argument("--journal", default="payments.db", help="keeps the keys (default: payments.db)")
    parser.add_argument("--deadline", type=float, default=60, help="seconds to go on trying (default: 60)")
    parser.add_argument("--retention", type=float, default=23 * 3600, help="the route's, less a margin, in seconds")
    args = parser.parse_args()
    if args.url.scheme not in ("http", "https") or not args.url.path or not os.environ.get("API_TOKEN"):
        parser.error("give a URL such as http://127.0.0.1:8080/charges, and set API_TOKEN")
    outcome = pay(args, os.environ["API_TOKEN"])
    print(f"{outcome}: {TELL_THE_USER[outcome]}")
    sys.exit(outcome != "paid")
