from concurrent.futures import ThreadPoolExecutor

import pytest

from eges_c import EGES


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "shop.eges")
    return tmp_path / "shop.eges"


def with_item(path, item):
    model = EGES.load(path)
    model.add_items({item: {"group": "g1"}})
    return model


def test_the_second_of_two_jobs_is_refused_by_any_name_of_the_file(path):
    (link := path.with_name("link")).symlink_to(path)
    first, second = with_item(path, "first"), with_item(link, "second")
    first.save(path)
    for name in path, link:
        with pytest.raises(ValueError, match=r"was replaced after .* force=True"):
            second.save(name)
    assert "first" in EGES.load(path).wv
    second.save(path.with_name("other.eges"))
    second.save(path, force=True)
    assert "second" in EGES.load(path).wv
    assert sorted(file.name for file in path.parent.iterdir()) == ["link", "other.eges", "shop.eges"]


def test_of_jobs_that_save_at_once_only_one_succeeds(path):
    models = [with_item(path, f"new {job}") for job in range(6)]
    with ThreadPoolExecutor(6) as pool:
        errors = [saving.exception() for saving in [pool.submit(model.save, path) for model in models]]
    assert errors.count(None) == 1
    assert f"new {errors.index(None)}" in EGES.load(path).wv


def test_one_job_saves_again_and_again_and_can_go_back(path):
    old, model = EGES.load(path), with_item(path, "first")
    path.write_bytes(path.read_bytes())  # a copy is no change
    for item in "second", "third":
        model.save(path)
        model.add_items({item: {"group": "g2"}})
    path.unlink()
    model.save(path)
    old.save(path)
    assert "first" not in EGES.load(path).wv
