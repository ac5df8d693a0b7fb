"""Goes through a history once, and checks the selected migrations on the way."""

import linecache
import re
import traceback
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from storeproof.migrations.attempts import Attempt, attempt
from storeproof.migrations.checkpoints import Checkpoints
from storeproof.migrations.events import MODELS, NOT_CHECKED, Checked, Issue
from storeproof.migrations.history import History, Step
from storeproof.migrations.over_rows import OverRows, RowsHook
from storeproof.migrations.tables import Schema, reflect
from storeproof.observe.callers import is_application
from storeproof.problems import one_line

_NO_TABLE = re.compile(r"(?i)no such table|(relation|table) \S+ does(n't| not) exist|unknown table")


@dataclass
class Walk:
    history: History
    checkpoints: Checkpoints
    hook: RowsHook | None
    has_create_all: bool
    """Whether the application makes the tables that no migration does."""
    _schema: Schema | None = None
    """As it is after the last step, if that was checked."""

    def run(self, selected: Collection[Step], with_models: bool) -> Iterator[Checked]:
        """Ends at a migration that fails when empty, since the later ones cannot be reached."""
        steps = self.history.steps
        for step in steps if with_models else steps[: max(selected).number + 1]:
            if step in selected:
                self._schema = self._schema or self._reflect(Schema(), ())
                self.checkpoints.save(step.number)
            applied = self._up([step])
            if applied.error:
                yield Checked(step.name, [self._fails_when_empty(step, applied)])
                return
            if step in selected:
                yield self._check(step, applied)
            else:
                self._schema = None
        if with_models:
            yield Checked(MODELS, self._compare_with_models())
            if self.history.shares_a_transaction and len(steps) > 1:
                yield from self._check_all_at_once()

    def _up(self, steps: Sequence[Step]) -> Attempt:
        return attempt(self.history, lambda: self.history.up(steps))

    def _reflect(self, earlier: Schema, touched: Collection[str]) -> Schema:
        with self.history.own_connection() as connection:
            stale = earlier.with_children(touched)
            return reflect(connection, self.history.own_table, earlier, stale)

    def _touched(self, schema: Schema, done: Attempt) -> set[str]:
        """With a driver whose statements are not seen, any table may have been touched."""
        return schema.named_by(done.statements) if done.statements else set(schema.tables)

    def _check(self, step: Step, applied: Attempt) -> Checked:
        assert self._schema
        before, touched = self._schema, self._touched(self._schema, applied)
        self._schema = after = self._reflect(before, touched)
        self.checkpoints.save(step.number + 1)
        checked = self._check_down(step, applied, before, touched)
        if touched:
            rows = OverRows(self.history, self.checkpoints, self.hook, step, before, after, touched)
            checked.issues[:0] = rows.check()
        self.checkpoints.restore(step.number + 1)
        return checked

    def _check_down(
        self, step: Step, applied: Attempt, before: Schema, touched: set[str]
    ) -> Checked:
        history, answers = self.history, []
        down = attempt(history, lambda: answers.append(history.down(step)))
        is_empty = not down.error and bool(applied.writes) and not down.writes
        if answers == [False] or is_empty or _is_refused_on_purpose(down):
            return Checked(step.name, [], has_downgrade=False)
        if down.error:
            line = down.line(history, step, "downgrade")
            cure = "Correct the downgrade, or have it raise NotImplementedError."
            issue = Issue("down", "cannot be downgraded", line, "", False, down.details(), cure)
            return Checked(step.name, [self._excused(issue, down)])
        changed = before.differences(self._reflect(before, touched | self._touched(before, down)))
        again, line = self._up([step]), history.line_of(step, "downgrade")
        cure = "Have the downgrade undo all that the upgrade does."
        listed = [f"The downgrade {one}" for one in changed[:6]]
        if again.error:
            what, details = "fails when it is applied again after its downgrade", again.details()
            issue = Issue(
                "up-again", what, again.line(history, step), "", False, details + listed, cure
            )
            return Checked(step.name, [self._excused(issue, again)])
        what = "has a downgrade that does not restore the schema"
        issue = Issue("down-differs", what, line, "", True, listed, cure)
        return Checked(step.name, [issue] if changed else [])

    def _excused(self, issue: Issue, done: Attempt) -> Issue:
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

    def _compare_with_models(self) -> list[Issue]:
        issues: list[Issue] = []
        done = attempt(self.history, lambda: issues.extend(self.history.compare_with_models()))
        if done.error:
            what = f"the models could not be compared: {one_line(done.message)}"
            issues.append(
                Issue(NOT_CHECKED, what, self.history.line_of(self.history.steps[-1]), advice=True)
            )
        for issue in issues:
            issue.advice |= self.has_create_all and issue.kind == "missing-table"
        return issues

    def _check_all_at_once(self) -> Iterator[Checked]:
        """Applies the history as a new installation does, perhaps in one transaction."""
        self.checkpoints.start_again()
        steps = self.history.steps
        if (done := self._up(steps)).error:
            paths = {frame.filename for frame in done.frames}
            step = next((one for one in steps if one.path in paths), steps[-1])
            what = "fails when it is applied in one run with the migrations before it"
            cure = "If it needs their commit, pass transaction_per_migration=True to configure()."
            line = done.line(self.history, step)
            yield Checked(
                step.name, [Issue("in-one-run", what, line, "", False, done.details(), cure)]
            )


def _is_refused_on_purpose(down: Attempt) -> bool:
    """Says whether the project's own `raise` stopped the downgrade, before it changed anything."""
    if not down.error or down.refusal or down.writes:
        return False
    *_, (frame, number) = traceback.walk_tb(down.error.__traceback__)
    is_raise = bool(re.search(r"\braise\b", linecache.getline(frame.f_code.co_filename, number)))
    is_of_django = type(down.error).__name__ == "IrreversibleError"
    return is_of_django or (is_raise and is_application(frame.f_globals.get("__name__", "")))
