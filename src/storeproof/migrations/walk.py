"""Goes through a history once, and checks the selected migrations on the way."""

import linecache
import re
import traceback
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from storeproof.migrations.attempts import Attempt, attempt
from storeproof.migrations.checkpoints import Checkpoints, FailsWhenEmpty
from storeproof.migrations.events import MODELS, NOT_CHECKED, Checked, Issue
from storeproof.migrations.history import History, Step
from storeproof.migrations.losses import read_rows
from storeproof.migrations.over_rows import OverRows, RowsHook
from storeproof.migrations.tables import Schema, reflect
from storeproof.observe.callers import is_application
from storeproof.problems import one_line

_NO_TABLE = re.compile(r"(?i)no such table|(relation|table) \S+ does(n't| not) exist|unknown table")
_UNDO_ALL = "Have the downgrade undo all that the upgrade does."


@dataclass
class Walk:
    history: History
    checkpoints: Checkpoints
    hook: RowsHook | None
    has_create_all: bool
    """Whether the application makes the tables that no migration does."""

    def run(self, selected: Collection[Step], with_models: bool) -> Iterator[Checked]:
        """Ends at a migration that fails when empty, since the later ones cannot be reached."""
        self._schemas: dict[int, Schema] = {}  # By the number of migrations applied.
        try:
            for step in sorted(selected):
                checked = self._check(step, exactly=False) or self._check(step, exactly=True)
                assert checked
                del self._schemas[step.number]
                yield checked
            if with_models:
                yield from self._check_in_one_run()
                yield Checked(MODELS, self._compare_with_models())
        except FailsWhenEmpty as failure:
            yield Checked(failure.step.name, [self._fails_when_empty(failure.step, failure.done)])

    def _check(self, step: Step, exactly: bool) -> Checked | None:
        """Unless it works `exactly`, it avoids copies, and gives None as soon as anything fails."""
        history, checkpoints, number = self.history, self.checkpoints, step.number
        checkpoints.reach(number, exactly)
        if exactly or number not in self._schemas:
            self._schemas[number] = self._reflect(Schema(), ())
        before, applied = self._schemas[number], checkpoints.apply(step)
        if applied.error:
            if checkpoints.is_exact:
                raise FailsWhenEmpty(step, applied)
            return None
        touched = _touched(before, applied)
        after = self._schemas[number + 1] = self._reflect(before, touched)
        rows = OverRows(history, checkpoints, self.hook, step, before, after, touched)
        with history.own_connection() as connection:
            changed = touched | (set(after.tables) - set(before.tables))
            rows.has_seeds = any(read_rows(connection, after, changed).values())
        checked = self._check_down(rows, applied, exactly)
        if not exactly and any(issue.kind != "down-differs" for issue in checked.issues):
            return None
        found = rows.check(exactly) if touched else []
        if found is None:
            return None
        checked.issues[:0] = found
        return checked

    def _reflect(self, earlier: Schema, touched: Collection[str]) -> Schema:
        with self.history.own_connection() as connection:
            stale = earlier.with_children(touched)
            return reflect(connection, self.history.own_table, earlier, stale)

    def _check_down(self, rows: OverRows, applied: Attempt, exactly: bool) -> Checked:
        history, checkpoints, step, before = self.history, self.checkpoints, rows.step, rows.before
        answers: list[bool] = []
        down = attempt(history, lambda: answers.append(history.down(step)))
        if answers == [False]:
            return Checked(step.name, [], has_downgrade=False)
        checkpoints.applied = None
        is_empty = not down.error and bool(applied.writes) and not down.writes
        if is_empty or _is_refused_on_purpose(down):
            return Checked(step.name, [], has_downgrade=False)
        line = history.line_of(step, "downgrade")
        if down.error:
            cure = "Correct the downgrade, or start it with a `raise` if there is no way back."
            issue = Issue("down", "cannot be downgraded", down.line(history, step, "downgrade"))
            return Checked(step.name, [self._completed(issue, down, [], cure)])
        changed = before.differences(self._reflect(before, rows.touched | _touched(before, down)))
        listed = [f"The downgrade {one}" for one in changed[:6]]
        is_undone = not (changed or exactly or (rows.touched and rows.has_seeds))
        if is_undone and rows.touched:
            checkpoints.assume(step.number)  # The run over rows is then also the one after this.
            return Checked(step.name, [])
        again = checkpoints.apply(step)
        checkpoints.applied = None
        if again.error:
            what = "fails when it is applied again after its downgrade"
            issue = Issue("up-again", what, again.line(history, step))
            return Checked(step.name, [self._completed(issue, again, listed, _UNDO_ALL)])
        if is_undone:
            checkpoints.assume(step.number + 1)
        what = "has a downgrade that does not restore the schema"
        issue = Issue("down-differs", what, line, "", True, listed, _UNDO_ALL)
        return Checked(step.name, [issue] if changed else [])

    def _completed(self, issue: Issue, done: Attempt, details: list[str], cure: str) -> Issue:
        issue.details, issue.cure = done.details() + details, cure
        issue.advice = self.has_create_all and bool(_NO_TABLE.search(done.message))
        return issue

    def _fails_when_empty(self, step: Step, done: Attempt) -> Issue:
        cure = "Correct it, or leave a backend that it does not support out of `providers`."
        if _NO_TABLE.search(done.message):
            cure = (
                "If the history does not begin with an empty database, "
                "set `start` in [tool.storeproof.migrations]."
            )
        line = done.line(self.history, step)
        return Issue("when-empty", "fails when empty", line, "", False, done.details(), cure)

    def _check_in_one_run(self) -> Iterator[Checked]:
        """Applies the history as a new installation does, which may be in one transaction."""
        self.checkpoints.start_again()
        steps = self.history.steps
        if (done := self.checkpoints.apply(*steps)).error:
            self.checkpoints.reach(len(steps))
            paths = {frame.filename for frame in done.frames}
            step = next((one for one in steps if one.path in paths), steps[-1])
            what = "fails when it is applied in one run with the migrations before it"
            cure = "If it needs their commit, pass transaction_per_migration=True to configure()."
            issue = Issue("in-one-run", what, done.line(self.history, step))
            yield Checked(step.name, [self._completed(issue, done, [], cure)])

    def _compare_with_models(self) -> list[Issue]:
        history = self.history
        issues: list[Issue] = []
        done = attempt(history, lambda: issues.extend(history.compare_with_models()))
        if done.error:
            what = f"the models could not be compared: {one_line(done.message)}"
            issues.append(Issue(NOT_CHECKED, what, history.line_of(history.steps[-1]), "", True))
        for issue in issues:
            issue.advice |= self.has_create_all and issue.kind == "missing-table"
        return issues


def _touched(schema: Schema, done: Attempt) -> set[str]:
    """With a driver whose statements are not seen, any table may have been touched."""
    return schema.named_by(done.statements) if done.statements else set(schema.tables)


def _is_refused_on_purpose(down: Attempt) -> bool:
    """Says whether the project's own `raise` stopped the downgrade, before it changed anything."""
    if not down.error or down.refusal or down.writes:
        return False
    *_, (frame, number) = traceback.walk_tb(down.error.__traceback__)
    is_raise = bool(re.search(r"\braise\b", linecache.getline(frame.f_code.co_filename, number)))
    return is_raise and is_application(frame.f_globals.get("__name__", ""))
