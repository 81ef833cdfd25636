"""DVC notices every change to a user's images, wherever they are, and Git never gets them."""

import pytest

from fewmany.runtime.store import Store
from helpers import picture, write_tree

pytestmark = pytest.mark.slow

CLASSES = [f"class {i}" for i in range(4)]


def use(project, source):
    project.set(data__train_on="mine", data__sets={"mine": {"source": str(source)}})


def stored(project):
    store = Store(project.path / "data/datasets/mine.zarr", "datasets")
    return [store.read(f"{split}/images").tobytes() for split in store.attributes["classes"]]


@pytest.mark.parametrize("through", ["linked folders", "linked files", "a list"])
def test_a_change_to_images_kept_elsewhere_reruns_prepare(project, tmp_path, through):
    real, source = write_tree(tmp_path / "real", CLASSES, 3), tmp_path / "source"
    source.mkdir()
    files = sorted(real.glob("*/*"))
    if through == "a list":
        (source / "all.csv").write_text("".join(f"{f},{f.parent.name}\n" for f in files))
    for path in {"linked folders": list(real.iterdir()), "linked files": files}.get(through, []):
        (source / path.relative_to(real)).parent.mkdir(exist_ok=True)
        (source / path.relative_to(real)).symlink_to(path)
    use(project, source)
    project.repro("prepare@mine")
    before = stored(project)
    assert "prepare@mine" not in project.repro("prepare@mine")
    picture(99).save(files[0])
    assert "prepare@mine" in project.repro("prepare@mine")
    assert stored(project) != before
    if through == "linked folders":
        picture(98).save(real / "class 0/new.png")
        assert "Running stage 'prepare" in project.run(
            "dvc", "exp", "run", "--temp", "prepare@mine"
        )
        project.repro("prepare@mine")
        assert len(stored(project)[0]) == len(before[0]) * 7 // 6
        source.rename(tmp_path / "gone")
        assert "prepare@mine" not in project.repro("--allow-missing", "prepare@mine")


def test_a_source_typed_into_the_parameters_stays_out_of_git(project):
    use(project, write_tree(project.path / "private", CLASSES, 3).name)
    project.run("dvc", "exp", "run", "prepare@mine")
    assert stored(project) and "private/" not in project.run("git", "log", "--all", "--name-only")
