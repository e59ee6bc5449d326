"""Which versions are kept, and when the service retrains, for any history of versions."""

import math
from dataclasses import dataclass, field

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from whyldr.service.jobs import retraining
from whyldr.service.versions import registry, retention
from whyldr.service.versions.registry import Version
from whyldr.settings import Settings

DAY = retention.SECONDS_PER_DAY
ACTIONS = st.sampled_from(["train", "trial", "reject", "save", "wait"])


@dataclass
class History:
    """Does to the versions what the store's queries do, and prunes after each action."""

    settings: Settings
    versions: dict = field(default_factory=dict)
    now: float = DAY
    newest: int = 0
    active: int | None = None

    def apply_action(self, action):
        """An integer activates the version at that index."""
        self.now += DAY if action == "wait" else 1
        if action == "save":
            base = self.versions[self.active]
            self.activate(self.add_version(is_trained=False, files=base.files, outdated=base.outdated))
        elif isinstance(action, int):
            self.activate(list(self.versions)[action % len(self.versions)])
            self.update(self.active, outdated=None)
        elif action != "wait":
            for version in list(self.versions.values()) * (action != "trial"):
                self.update(version.version, outdated=version.outdated or self.now)
            number = self.add_version(files=f"at {self.now}", rejection="worse" if action == "reject" else None)
            if action == "train":
                self.activate(number)

    def add_version(self, **fields):
        self.newest += 1
        self.versions[self.newest] = Version.model_construct(
            version=self.newest, created=self.now, activated=False, **fields
        )
        return self.newest

    def update(self, number, **fields):
        self.versions[number] = self.versions[number].model_copy(update=fields)

    def activate(self, number):
        if self.active not in (None, number):
            self.update(self.active, deactivated=self.now)
        self.update(number, activated=True)
        self.active = number

    def prune(self, pinned_numbers=()):
        rejected = registry.find_rejected(list(reversed(self.versions.values())))
        active = self.versions[self.active]
        if rejected and retention.get_rejection_deadline(active, rejected, self.settings) <= self.now:
            self.activate(rejected.version)
        newest_first = list(reversed(self.versions.values()))
        expiry_times = retention.compute_expiry_times(newest_first, self.active, pinned_numbers, self.settings)
        self.versions = {number: self.versions[number] for number in self.versions if expiry_times[number] > self.now}


@given(st.lists(ACTIONS | st.integers(0, 9), max_size=30), st.integers(1, 5), st.booleans())
@example(["train", "train", 0, "save", "save", "save"], 3, False)
def test_needed_versions_are_kept(actions, keep_versions, is_first_pinned):
    history, pinned_numbers = History(Settings(keep_versions=keep_versions)), {1} if is_first_pinned else set()
    for action in ["train", *actions]:
        history.apply_action(action)
        trained = {version.files: number for number, version in history.versions.items() if version.is_trained}
        history.prune(pinned_numbers)
        origins = {trained[version.files] for version in history.versions.values()}
        assert {history.active, max(trained.values())} | origins | pinned_numbers <= history.versions.keys()
        # Besides the newest: the active, last active, newest trained, rejected and pinned versions, and origins.
        assert len(history.versions.keys() - origins) <= keep_versions + 2


@given(st.lists(ACTIONS, max_size=10), st.sampled_from(["train", "reject"]), st.lists(ACTIONS, max_size=40))
@example([], "reject", ["reject", "wait", "save"] * 8)
def test_older_data_is_gone_keep_days_after_a_retraining(earlier_actions, retraining_action, later_actions):
    history = History(Settings())
    for action in ["train", *earlier_actions]:
        history.apply_action(action)
    old_files = {version.files for version in history.versions.values()}
    history.apply_action(retraining_action)
    deadline = history.now + history.settings.keep_days * DAY
    for action in [*later_actions, *["wait"] * 7]:
        history.apply_action(action)
        history.prune()
        assert history.now < deadline or not old_files & {version.files for version in history.versions.values()}


def test_last_active_version_outlasts_keep_versions():
    history = History(Settings(keep_versions=2))
    for action in ["train", "train", "trial", "trial", "trial"]:
        history.apply_action(action)
        history.prune()
    assert list(history.versions) == [1, 2, 4, 5]


@pytest.mark.parametrize("share", [0.05, 0.2, 1])
def test_pause_gives_retraining_its_share_of_the_time(share):
    pause_seconds = retraining.compute_pause({"created": 100, "heartbeat": 160_000}, Settings(retrain_share=share))
    assert math.isclose(60 / (60 + pause_seconds), share)
