"""Compares the witnesses. Each check yields the cases that break its promise."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from .history import Attempt, History

RESULTS = ("done", "tool_error")
# The HTTP errors that these faults may give, and the causes that they may not.
HTTP_ERRORS = ("HTTP 402", "HTTP 503")
BUGS = ("internal", "session_restarted", "outcome_unreadable", "-32602", "-32029")


def by_deed(history: History) -> dict[str, list[Attempt]]:
    deeds = defaultdict(list)
    for attempt in history.attempts:
        deeds[attempt.deed].append(attempt)
    return deeds


def overspent(history: History) -> Iterator[str]:
    """At no time may the ledger, or the bills that clients got, pass what had been allowed."""
    for account in history.credited:
        grants = [grant for grant in history.grants if grant.account == account]
        books = [(it.at, it.spent + it.held) for it in history.balances if it.account == account]
        bills, seen, total = [], set(), 0
        for attempt in sorted(history.attempts, key=lambda attempt: attempt.ended):
            if attempt.account == account and attempt.cost and attempt.call not in seen:
                seen.add(attempt.call)
                bills.append((attempt.ended, total := total + attempt.cost))
        for at, used in books + bills:
            allowed = grants[max(bisect_right(grants, at, key=lambda it: it.at) - 1, 0)].allowance
            if used > allowed:
                yield f"{account} had used {used} of {allowed} at {at}"


def books_differ(history: History) -> Iterator[str]:
    for balance in history.balances:
        if balance.credited != balance.balance + balance.spent:
            yield str(balance)
    for account, last in {balance.account: balance for balance in history.balances}.items():
        charged = sum(record["cost"] for record in history.records[account])
        if (last.credited, last.spent) != (history.credited[account], charged):
            yield f"{last}, after credits of {history.credited[account]} and charges of {charged}"


def hold_leaked(history: History) -> Iterator[str]:
    last = {balance.account: balance for balance in history.balances}
    yield from (str(balance) for balance in last.values() if balance.held)


def answer_lost(history: History) -> Iterator[str]:
    """An error may say "free" of a call whose settlement it could not confirm."""
    records = {record["id"]: record for own in history.records.values() for record in own}
    for attempt in history.attempts:
        if attempt.verdict in RESULTS or attempt.cost:
            record = records.get(attempt.call)
            if record is None or record["cost"] != attempt.cost:
                yield f"{attempt} is recorded as {record}"


def dispatched_twice(history: History) -> Iterator[str]:
    deeds = by_deed(history)
    for deed, times in Counter(history.executions).items():
        if times > 1:
            yield f"{times} times: {deeds[deed]}"


def charged_twice(history: History) -> Iterator[str]:
    deed_of = {attempt.trace: attempt.deed for attempt in history.attempts}
    records = [record for own in history.records.values() for record in own]
    charges = Counter(deed_of.get(record["trace_id"]) for record in records if record["cost"])
    for deed, times in charges.items():
        if deed is None or times > 1:
            yield f"{times} charges for {deed or 'calls that nobody made'}"
    for deed, attempts in by_deed(history).items():
        if len({attempt.call for attempt in attempts if attempt.verdict in RESULTS}) > 1:
            yield f"several results for {deed}: {attempts}"


def effect_untold(history: History) -> Iterator[str]:
    """An effect needs a record that admits it, and a client that was not told it had none."""
    deeds = by_deed(history)
    records = (record for own in history.records.values() for record in own)
    admitted = {it["trace_id"] for it in records if it["outcome"] not in ("failed", "denied")}
    for deed in set(history.executions):
        attempts = deeds[deed]
        # A timed call that is stopped for its money has started, and is billed for that.
        is_denied = all(it.verdict == "refused" and not it.cost for it in attempts)
        if is_denied or not any(attempt.trace in admitted for attempt in attempts):
            yield str(attempts)


def result_invented(history: History) -> Iterator[str]:
    executed = set(history.executions)
    for attempt in history.attempts:
        is_anothers = attempt.chat is None and attempt.text != attempt.deed
        if attempt.verdict == "done" and (attempt.deed not in executed or is_anothers):
            yield str(attempt)


def output_lost(history: History) -> Iterator[str]:
    outputs = {chat: set(deeds) for chat, deeds in history.outputs.items()}
    for first, *repeats in by_deed(history).values():
        if first.chat and first.sent > history.files_kept_since:
            is_done = any(attempt.verdict == "done" for attempt in (first, *repeats))
            if is_done and first.deed not in outputs[first.chat]:
                yield str(first)


def wrong_error(history: History) -> Iterator[str]:
    for attempt in history.attempts:
        is_http = attempt.reason.startswith("HTTP")
        if attempt.reason in BUGS or (is_http and attempt.reason not in HTTP_ERRORS):
            yield str(attempt)


Check = Callable[[History], Iterator[str]]
CHECKS: list[Check] = [
    overspent,
    books_differ,
    hold_leaked,
    answer_lost,
    dispatched_twice,
    charged_twice,
    effect_untold,
    result_invented,
    output_lost,
    wrong_error,
]


def violations(history: History) -> Iterator[str]:
    for check in CHECKS:
        if cases := list(check(history)):
            yield f"{check.__name__}, in {len(cases)} cases such as {cases[0]}"
