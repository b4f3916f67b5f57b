import pytest

from benchmarks import replays


@pytest.mark.parametrize(
    "task",
    [pytest.param(task, id=task.name, marks=[pytest.mark.slow] * task.big) for task in replays.WITH_TOOLS],
)
def test_each_tasks_recipe_passes_the_check_and_is_right_on_changed_apps(task):
    replayed = replays.replay(task, replays.checked(task, {}), {}, seed=1)
    assert replayed.fault is None
    assert replayed.model_calls == (task.name == "summarise_40")
