import codecs
import json

import pytest
import yaml

from rl import ConfigError
from rl.cli import main
from rl.experiment.document import read_document
from rl.experiment.spec import find_config, read_experiment, tuned, tuned_names

SAVED_AS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "no last newline": lambda text: text.rstrip().encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n\n").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "lower case": lambda text: text.replace("PPO", "ppo").replace("APEX_", "Ape-X-").encode(),
    "exponents": lambda text: text.replace("0.001", "1e-3").replace("500000", "5e5").encode(),
}
IN_YAML = {
    "underscores": lambda text: text.replace("000\n", "_000\n").encode(),
    "markers": lambda text: f"---\n{text}...\n".encode(),
    "cp1252 comment": lambda text: f"# réglé\n{text}".encode("cp1252"),
    "wide indent": lambda text: text.replace("\n  ", "\n    ").encode(),
    "short limits": lambda text: text.replace("timesteps_total", "steps").encode(),
}


@pytest.mark.parametrize("variant", [*SAVED_AS, *IN_YAML])
def test_the_tuned_configs_read_the_same_however_they_are_saved(variant, tmp_path):
    assert len(tuned_names()) == 24
    for name in tuned_names():
        texts = {"a.yaml": find_config(name).read_text()}
        if variant in SAVED_AS:
            texts["a.JSON"] = json.dumps(yaml.safe_load(texts["a.yaml"]), indent="\t")
        for file, text in texts.items():
            (tmp_path / file).write_bytes((SAVED_AS | IN_YAML)[variant](text))
            assert read_experiment(tmp_path / file) == tuned(name)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[1e-3, 1E3, -.5, 3., 10_000, 010, 0x10]", [0.001, 1000.0, -0.5, 3.0, 10000, 10, 16]),
        ("[None, null, ~, True, no, 'no', '1', !!str 1]", [*[None] * 3, True, False, "no", *"11"]),
        ("[1:30, 2024-01-02, 1_, v1.0]", ["1:30", "2024-01-02", "1_", "v1.0"]),
        ("{on: 1, 2: 3}", {"on": 1, 2: 3}),
        ("[&a {x: 1, y: 2}, {y: 3, <<: *a}]", [{"x": 1, "y": 2}, {"y": 3, "x": 1}]),
        ("[" * 32 + "]" * 32, json.loads("[" * 32 + "]" * 32)),
    ],
)
def test_yaml_values_are_what_their_writer_meant(text, value, tmp_path):
    (tmp_path / "a.yml").write_text(text)
    assert repr(read_document(tmp_path / "a.yml")) == repr(value)


HEAD = "algorithm: PPO\nenv: CartPole-v1\n"
WIDE = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(30))
DEEP = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(40))
REFUSED = [
    ("a.yaml", HEAD + "config:\n  lr: 1\n  'lr': 2", "config.lr: duplicate key on line 5"),
    ("a.json", '{"config": {"lr": 1, "lr": 1}}', "config.lr: duplicate key"),
    ("a.yaml", HEAD + "stop: {steps: 1, timesteps_total: 2}", "stop.timesteps_total: duplicate"),
    ("a.yaml", HEAD + "#" * 1_000_000, "larger than 1 MB"),
    ("a.yaml", WIDE, "larger than 1 MB with its aliases expanded"),
    ("a.yaml", DEEP, "nested more than 32 deep with its aliases"),
    ("a.yaml", "config: &c {again: *c}", "config.again: *c"),
    ("a.yaml", "[" * 900_000, "nested more than 32 deep"),
    ("a.json", "[" * 900_000, "nested more than 32 deep"),
    ("a.json", "[" * 33 + "]" * 33, "nested more than 32 deep"),
    ("a.yaml", "env: !!python/name:os.getcwd ''", "env: the tag !!python/name"),
    ("a.yaml", HEAD + "config:\n\tlr: 1", "not tabs"),
    ("a.json", '{\n"stop": {"steps": 10_000}}', 'line 2, \'"stop": {"steps": 10_000'),
    ("a.yaml", HEAD + "---\n" + HEAD, "several documents"),
    ("a.json", '{"env": "CartPole-v1",}', "no trailing commas"),
    ("a.yaml", HEAD + "stop:\n  steps:", "stop.steps must be an integer of at least 1, not None"),
    ("a.yaml", "", "found nothing"),
    ("a.yaml", HEAD + "config: {env_config: {town: Orléans}}", "town: 'Orl\ufffdans' is not UTF-8"),
    ("a.yaml", HEAD + "lr: 1", "unknown key 'lr'"),
    ("a.yaml", HEAD + "stop: {step: 1}", "did you mean 'steps'"),
    ("a.yaml", HEAD + "stop:\n  steps: 10,000", "stop.steps must be an integer"),
    ("a.yaml", HEAD + "config: {env: Acrobot-v1}", "contradicts"),
    ("a.yaml", HEAD + "config: {gama: 1}", "'gama'; did you mean 'gamma'"),
    ("a.yaml", HEAD + "config:\n  clip_param: 0,2", "clip_param must be"),
    ("a.yaml", "env: CartPole-v1", "an algorithm is required"),
]


@pytest.mark.parametrize(("file", "text", "words"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_bad_file_is_one_line_with_file_key_and_cause(
    file, text, words, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rl.runtime.current", lambda: pytest.fail("a runtime was started"))
    (tmp_path / file).write_bytes(text.encode("cp1252"))
    assert main(["train", "--config", file]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert file in line
    assert words in line
    assert [path.name for path in tmp_path.iterdir()] == [file]


def test_flags_override_the_file_and_the_resolved_config_repeats_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--workers 0 --seed 3 --stop-steps 1 --set gamma=0.5 num_sgd_iter=1 --out a"
    assert main(["train", "--config", "ppo-acrobot", *flags.split()]) == 1
    assert main(["train", "--config", "a/config.json", "--out", "b"]) == 1
    first, second = (read_experiment(tmp_path / run / "config.json") for run in "ab")
    assert first == second
    assert first.stop == {"episode_reward_mean": -100, "timesteps_total": 1}
    assert [first.config[key] for key in ("gamma", "lr", "clip_param")] == [0.5, 0.001, 0.2]
    results = [json.loads((tmp_path / run / "results.jsonl").read_text()) for run in "ab"]
    assert results[0]["info"]["learner"] == results[1]["info"]["learner"]


def test_a_mistyped_tuned_config_gets_the_nearest():
    with pytest.raises(ConfigError, match="did you mean 'ppo-pendulum'"):
        find_config("ppo_pendulm")


def test_no_break_spaces_part_the_items_of_a_list_and_stay_within_quotes(tmp_path):
    text = "config:\n  env_config:\n    a: [x, 'y, z', {k: 1}]\n    b:\n      - x\n      - k: 1\n"
    (tmp_path / "a.yaml").write_text(text.replace(" ", "\xa0"), encoding="utf-8")
    given = read_experiment(tmp_path / "a.yaml").config["env_config"]
    assert given == {"a": ["x", "y,\xa0z", {"k": 1}], "b": ["x", {"k": 1}]}
