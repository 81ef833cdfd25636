"""Presets compose, whatever their order, and patch params.yaml with care."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewmany.catalogue import ADAPTATIONS, DEFAULTS, FUNCTIONALS
from fewmany.params import Params
from fewmany.presets.applying import apply_presets
from fewmany.presets.choice import Choice, compose, presets
from fewmany.presets.upgrading import upgrade_params
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.seeds import SEEDED, read_params
from fewmany.runtime.settings import look_up, parse, read_yaml
from fewmany.storage.migrations import EARLY_BEMS
from helpers import PARAMS, ROOT

KINDS = {kind: list(known) for kind, known in presets().items()}
KINDS["data"].remove("domains")  # it takes several sets and one recipe, and has its own test
IMAGES = ROOT / "docs"  # any folder will do for a source


@pytest.fixture
def path(tmp_path):
    (tmp_path / "project").mkdir()
    return shutil.copyfile(DEFAULTS, tmp_path / "project/params.yaml")


def preset(path, *names, source=None, test_on=(), backbone=None, reset=False):
    return apply_presets(path, list(names), source, list(test_on), backbone, reset)


def outcome(*commands):
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copyfile(DEFAULTS, Path(folder) / "params.yaml")
        for names in commands:
            preset(path, *names, source=IMAGES)
        return read_params(path)


@pytest.mark.parametrize("name", [name for names in KINDS.values() for name in names])
def test_every_preset_gives_valid_parameters_and_applies_once(path, name):
    preset(path, name, source=IMAGES if name in KINDS["data"] else None)
    assert parse(Params, read_params(path), "").methods()
    assert preset(path, name) == []


ONE_OF_EACH = ("data", "recipe", "effort")
choices = st.tuples(*(st.sampled_from(KINDS[kind]) for kind in ONE_OF_EACH))
extras = st.lists(st.sampled_from([*KINDS["extras"], "tim", "mfl-q", "mfl-3way"]), max_size=3)


@settings(max_examples=10)
@given(choices, choices, extras, st.randoms(use_true_random=True))
def test_the_outcome_depends_only_on_what_is_chosen(earlier, chosen, extras, random):
    names = [*chosen, *extras]
    expected = outcome(names)
    assert parse(Params, expected, "").methods()
    random.shuffle(names)
    assert outcome(names) == outcome([*earlier, *names]) == expected
    assert outcome([*earlier, *extras[:1]], names) == expected
    names.sort(key=KINDS["effort"].__contains__)  # new data would end a smoke run
    assert outcome(*([name] for name in names)) == expected


def test_domains_takes_the_sets_that_it_finds_and_leaves_nothing_behind(path, tmp_path):
    for name in ("cub", "a", "b", "c"):
        (tmp_path / "sets" / name).mkdir(parents=True)
    preset(path, "domains", source=tmp_path / "sets")
    params = read_yaml(path)
    purposes = {name: row["split"] for name, row in params["data"]["sets"].items()}
    assert purposes == {"cub": "score", "a": "train", "b": "choose", "c": "score"}
    assert (
        "mfl-domains" in parse(Params, read_params(path), "").methods()
        and preset(path, "domains") == []
    )
    preset(path, "domains", "best")
    preset(path, "standard")
    assert read_yaml(path) == params
    preset(path, "folder", source=IMAGES)
    assert read_params(path) == outcome(["folder"])


def test_smoke_shortens_any_recipe_and_a_recipe_replaces_the_last():
    short = outcome(["smoke", "best", "56m"])
    assert (short["pretrain"]["epochs"], short["episodes"]["tuples"]) == (2, 800_000)
    assert short["pretrain"]["backbone"] == "conv4-smooth"
    for learner in short["train"]["functionals"].values():
        assert (learner.get("steps", 20), learner.get("epochs")) == (20, None)
    assert outcome(["best", "bems-paper"]) == outcome(["bems-paper"])
    assert outcome(["best", "cifar-fs"])["pretrain"]["epochs"] == 80
    assert outcome(["folder", "smoke"], ["folder"]) == outcome(["folder"])


def test_the_defaults_are_the_glyphs_preset(path):
    assert compose(Choice()) == read_yaml(DEFAULTS)
    preset(path, "cifar-fs", "smoke")
    assert "  data.train_on: cifar-fs -> glyphs" in preset(path, "glyphs")
    assert path.read_text() == DEFAULTS.read_text()


def test_a_users_edit_stays_unless_a_preset_that_is_named_sets_that_key(path):
    preset(path, "cifar-fs")
    text = (
        path.read_text().replace("epochs: 20", "epochs: 33").replace("\nembed:", "\n# Mine\nembed:")
    )
    mine = "    mine: {method: mfl, functional: mfl-iu3, adapted: none, cs: [1]}\n    prototype:"
    path.write_text(
        text.replace("dropout: 0.9", "dropout: 0.7  # mine").replace("    prototype:", mine)
    )
    preset(path, "56m", "rivals", "mfl-q")
    assert read_yaml(path)["pretrain"]["epochs"] == 33
    assert preset(path, "cifar-fs") == ["  pretrain.epochs: 33 -> 20"]
    preset(path, "best")
    assert "dropout: 0.7  # mine" in path.read_text() and "# Mine\nembed:" in path.read_text()
    assert "mine" in parse(Params, read_params(path), "").methods()
    path.write_text("broken: [")
    preset(path, reset=True)
    assert path.read_text() == DEFAULTS.read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_parameters_as_windows_saves_them(path, encoding):
    text = DEFAULTS.read_text().replace("\nembed:", "\n# Größe\nembed:")
    path.write_text(text, encoding, newline="\r\n")
    assert read_params(path) == PARAMS
    preset(path, "smoke")
    assert "# Größe\nembed:" in path.read_text("utf-8") and read_yaml(path)["tasks"]["count"] == 10


def test_comments_between_sections_survive_rows_that_come_and_go(path):
    text, sections = path.read_text(), ("tasks", "adapt", "evaluate", "report")
    for section in sections:
        text = text.replace(f"\n{section}:\n", f"\n# Mine, on {section}.\n{section}:\n")
    path.write_text(text)
    preset(path, "cifar-fs", "mfl-paper", "bems-ablations", "mfl-q")
    for section in sections:
        assert f"}}\n\n# Mine, on {section}.\n{section}:\n" in path.read_text()


def test_sources_are_absolute_and_another_domain_has_its_presets_split(path, monkeypatch):
    (path.parent / "my [photos]").mkdir()
    monkeypatch.chdir(path.parent)
    preset(path, "folder", "smoke", source=Path("my [photos]"), test_on=[f"cub={IMAGES}"])
    preset(path, "full")
    assert read_yaml(path)["data"]["sets"] == {
        "folder": {"source": str(path.parent / "my [photos]"), "min_per_class": 10},
        "cub": {"source": str(IMAGES), "split": "index"},
    }


def test_features_choose_the_identity_backbone_and_images_undo_it(path, tmp_path):
    (tmp_path / "mine.npz").touch()
    preset(path, "folder", "best", source=tmp_path / "mine.npz")
    assert read_yaml(path)["pretrain"]["backbone"] == "identity"
    assert read_yaml(path)["embed"] == PARAMS["embed"]  # features have no views
    preset(path, "glyphs")
    assert read_yaml(path)["pretrain"]["backbone"] == "conv4-smooth"


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["smoke", "cifarfs"], {}, "did you mean cifar-fs"),
        (["cub"], {}, "--source"),
        (["folder"], {"source": Path("gone")}, "does not exist"),
        ([], {"test_on": ["cub"]}, "NAME=PATH"),
        ([], {"test_on": [f"glyphs={IMAGES}"]}, "is trained on"),
    ],
)
def test_a_bad_request_changes_nothing(path, names, options, message):
    with pytest.raises(FewmanyError, match=message):
        preset(path, *names, **options)
    assert path.read_text() == DEFAULTS.read_text()


def test_the_parameters_of_release_0_2_get_todays_keys_and_keep_their_comments(path):
    shutil.copyfile(ROOT / "tests/samples/v1/params.yaml", path)
    upgrade_params(path)
    found = read_yaml(path)
    wanted = compose(Choice(data="cifar-fs", recipe="best", extras=["metamodelnet", "mfl-3way"]))
    wanted["train"]["functionals"]["commfl-iu3"] = FUNCTIONALS["commfl-iu3"]  # as `best` had it
    assert found | {"preset": wanted["preset"]} == wanted
    assert "# balanced, dirichlet" in path.read_text()
    upgrade_params(path)
    assert read_yaml(path) == found


def test_upgrading_keeps_the_meaning_of_what_the_user_had_changed(path):
    text = (ROOT / "tests/samples/v1/params.yaml").read_text()
    text = text.replace("seed: 0", "seed: 7", 4).replace("width: span", "width: full")
    path.write_text(text.replace("steps: 1000", "steps: 50"))
    upgrade_params(path)
    found = read_params(path)
    assert [look_up(found, key)["seed"] for key in SEEDED.values()] == [7, 7, 7, 7, 0]
    assert found["seed"] == 7 and read_yaml(path)["tasks"]["seed"] is None
    assert found["adapt"]["shared"].items() >= (EARLY_BEMS | {"dropout": 0.5}).items()
    assert found["train"]["shared"].items() >= {"steps": 50, "learning_rate": 0.003}.items()


def test_the_papers_bems_is_the_same_as_a_recipe_and_as_a_variant():
    recipe, usual = (
        compose(Choice(recipe=r))["adapt"]["shared"] for r in ("bems-paper", "standard")
    )
    assert recipe == usual | ADAPTATIONS["paper-bems"]
