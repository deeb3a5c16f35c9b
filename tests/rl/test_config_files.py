import codecs
import json

import pytest
import yaml

from rl import ConfigError, PPOTrainer
from rl.cli import main
from rl.config import resolve
from rl.experiment.document import read_document
from rl.experiment.spec import Experiment, find_config, read_experiment, tuned, tuned_names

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


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Runs a command that is bad input, and gives its one line."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rl.runtime.current", lambda: pytest.fail("a runtime was started"))

    def run(*args):
        assert main(args) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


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
    ("a.json", " \n", "found nothing"),
    ("a.yaml", f"```yaml\n{HEAD}```", "a fence of Markdown"),
    ("a.yaml", HEAD + "config:\n  lr:{grid_search: [1]}", "colon needs a space"),
    ("a.yaml", HEAD + "config: {model: 3}", "model must be a dict, not 3"),
    ("a.yaml", "CartPole-v1: {n_envs: 8, policy: MlpPolicy}", "write the env's id after 'env'"),
]


@pytest.mark.parametrize(("file", "text", "words"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_bad_file_is_one_line_with_file_key_and_cause(file, text, words, refusal, tmp_path):
    (tmp_path / file).write_bytes(text.encode("cp1252"))
    line = refusal("train", "--config", file)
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


def test_no_break_spaces_within_bare_text_stay(tmp_path):
    (tmp_path / "a.yaml").write_text("- Room\xa0#5\n- 'a\xa0# b'\n- 1,5\xa0km\n", encoding="utf-8")
    assert read_document(tmp_path / "a.yaml") == ["Room\xa0#5", "a\xa0# b", "1,5\xa0km"]


SWEEP = """\
algorithm: {grid_search: [PPO, A2C]}
env: CartPole-v1
seeds: [0, 1, 2]
num_samples: 4
halvings: 1
metric: episode_len_mean  # longer is better
stop:
  timesteps_total: 500000
config:
  lr: {loguniform: [1e-5, 0.001]}
  gamma:
    choice: [0.9, 0.95,
             0.98, 0.99]
  model:
    fcnet_hiddens:
      grid_search:
        - [32, 32]  # small
        - [64]
"""


@pytest.mark.parametrize("variant", [*SAVED_AS, *IN_YAML])
def test_a_sweep_reads_the_same_however_it_is_saved(variant, tmp_path):
    config = {
        "env": "CartPole-v1",
        "lr": {"loguniform": [0.00001, 0.001]},
        "gamma": {"choice": [0.9, 0.95, 0.98, 0.99]},
        "model": {"fcnet_hiddens": {"grid_search": [[32, 32], [64]]}},
    }
    clean = Experiment(
        {"grid_search": ["PPO", "A2C"]},
        config,
        {"timesteps_total": 500_000},
        score={"metric": "episode_len_mean"},
        sweep={"seeds": [0, 1, 2], "num_samples": 4, "halvings": 1},
    )
    texts = {"a.yaml": SWEEP} | ({"a.json": clean.as_json()} if variant in SAVED_AS else {})
    for file, text in texts.items():
        (tmp_path / file).write_bytes((SAVED_AS | IN_YAML)[variant](text))
        assert read_experiment(tmp_path / file) == clean


@pytest.mark.parametrize(
    "search", ["lr: {grid_search: [0,001, 0,01]}", "horizon: {choice: [1,000, 5,000]}"]
)
def test_numbers_with_commas_are_not_taken_for_a_longer_list(search, refusal, tmp_path):
    (tmp_path / "a.yaml").write_text(f"{HEAD}stop: {{steps: 1}}\nconfig:\n  {search}")
    assert "write numbers without commas" in refusal("train", "--config", "a.yaml")


SECTIONS = [
    *("env_config", "env_wrappers", "model", "callbacks"),
    *("multiagent", "optimizer", "evaluation_config"),
]


def test_an_empty_section_counts_as_left_out(tmp_path):
    empty = "".join(f"  {name}:\n    # nothing yet\n" for name in SECTIONS)
    (tmp_path / "a.yaml").write_text(f"{HEAD}stop:\ncheckpoint:\nseeds:\nconfig:\n{empty}")
    assert read_experiment(tmp_path / "a.yaml") == Experiment("PPO", {"env": "CartPole-v1"})


def test_an_empty_section_at_any_depth_means_its_defaults():
    defaults = PPOTrainer.default_config
    usual = resolve(defaults, {})
    assert resolve(defaults, dict.fromkeys(SECTIONS)) == usual
    inner = {"model": {"custom_options": None}, "multiagent": {"policies": None}}
    assert resolve(defaults, inner) == usual
    one_policy = resolve(defaults, {"multiagent": {"policies": {"a": {"model": None}}}})
    assert one_policy["multiagent"]["policies"] == {"a": (None, None, None, {})}
    assert resolve(defaults, {"grad_clip": None})["grad_clip"] is None


OVERSIZED = [
    ("PPO", "lr: 1" + "0" * 400, "lr is too large"),
    ("PPO", "seed: 0x" + "f" * 9000, "seed: a number of more than 1000 digits"),
    ("PPO", "lr: [" + "1," * 50_000 + "]", "lr must be a number"),
    ("PPO", "x" * 1000 + ": 1", "unknown config key 'xxx"),
    ("PPO", "model: {fcnet_hiddens: [1000000, 1000000]}", "over 1,000,000,000 weights"),
    ("PPO", "model: {fcnet_hiddens: [" + "1," * 1001 + "]}", "over 1,000 layers"),
    ("PPO", "model: {use_lstm: true, lstm_cell_size: 1e6}", "lstm_cell_size is too large"),
    ("PPO", "model: {conv_filters: [[1000000000, 3, 1]]}", "up to 100,000"),
    ("PPO", "num_workers: 1e6", "num_workers is too large"),
    ("PPO", "num_envs_per_worker: 1e6", "num_envs_per_worker is too large"),
    ("PPO", "sample_batch_size: 1e8", "sample_batch_size is too large"),
    ("DQN", "hiddens: [1e12]", "over 1,000,000 units in a layer"),
    ("DQN", "buffer_size: 1e12", "buffer_size is too large"),
    ("DQN", "n_step: 1e30", "n_step is too large"),
    ("SAC", "critic_hiddens: [1e5, 1e5]", "critic_hiddens is too large"),
    ("APEX", "optimizer: {num_replay_buffer_shards: 1e6}", "shards is too large"),
]


@pytest.mark.parametrize(("algorithm", "setting", "words"), OVERSIZED, ids=range(len(OVERSIZED)))
def test_an_oversized_setting_gets_one_short_line(algorithm, setting, words, refusal, tmp_path):
    (tmp_path / "a.yaml").write_text(f"config:\n  {setting}\n")
    line = refusal("train", algorithm, "--env", "CartPole-v1", "--config", "a.yaml")
    assert words in line
    assert len(line) < 400


def test_of_very_many_unknown_keys_only_those_shown_are_looked_up(monkeypatch):
    looked_up = []
    monkeypatch.setattr("rl.config.key_hint", lambda name, _: looked_up.append(name) or "")
    with pytest.raises(ConfigError, match=r"'k49' and 950 more$"):
        resolve(PPOTrainer.default_config, {f"k{n}": 1 for n in range(1000)})
    assert len(looked_up) == 50


def test_all_unknown_keys_of_a_file_are_named_at_once(refusal, tmp_path):
    text = "learning_rate: 1\nstop: {total_timesteps: 1}\ncheckpoint: {evry: 1}\nconfig: {gama: 1}"
    (tmp_path / "a.yaml").write_text(HEAD + text)
    assert refusal("train", "--config", "a.yaml").endswith(
        "unknown keys 'learning_rate' (did you mean 'lr', under 'config'?), "
        "'stop.total_timesteps' (did you mean 'timesteps_total'?), "
        "'checkpoint.evry' (did you mean 'every'?), 'config.gama' (did you mean 'gamma'?)"
    )


@pytest.mark.parametrize(
    ("args", "ending"),
    [
        ("PPO --set learning_rate=1e-3", "did you mean 'lr'?"),
        ("PPO --set batch_size=64", "did you mean 'sgd_minibatch_size'?"),
        ("DQN --set batch_size=64", "did you mean 'train_batch_size'?"),
        ("PPO --set n_steps=64", "did you mean 'sample_batch_size'?"),
        ("DQN --set max_grad_norm=1", "did you mean 'grad_norm_clipping'?"),
        ("DQN --set clip_range=0.2", "this algorithm has nothing like it"),
        ("PPO --set use_sde=true", "this algorithm has nothing like it"),
        ("PPO --set num_env_runners=2", "did you mean 'num_workers'?"),
        ("PPO --set fcnet_hiddens=[8]", "did you mean 'model.fcnet_hiddens'?"),
        ("PPO --set model.custom_model_config={}", "did you mean 'model.custom_options'?"),
        ("PPO --set framework=torch", "the framework is always torch"),
        ("PPO --set seeds=[0,1]", "at the top of a config file, beside 'config'"),
        ("PPO --set n_epochs=1 ent_coef=0", "'ent_coef' (did you mean 'entropy_coeff'?)"),
        ("PPO --lr 1e-3", "did you mean '--set lr=...'?"),
        ("PPO --learning-rate=1e-3", "did you mean '--set lr=...'?"),
        ("PPO --total-timesteps 9", "did you mean '--stop-steps'?"),
        ("PPO --stop_reward 9", "did you mean '--stop-reward'?"),
        ("PPO --torch", "the framework is always torch"),
        ("--algo ppo", "write the algorithm first, as in 'rl train PPO'"),
        ("-f a.yaml --restore b", "'--restore' (did you mean '--from'?)"),
        ('PPO --config {"lr":1}', "give settings with --set"),
        ("PPO --zzz", "unknown option '--zzz'"),
    ],
)
def test_a_key_or_flag_of_another_library_gets_ours(args, ending, refusal):
    assert refusal("train", "--env", "CartPole-v1", *args.split()).endswith(ending)


def test_a_command_of_another_library_gets_ours(refusal):
    assert refusal("rollout", "run").endswith("did you mean 'evaluate'?")
