"""The keys, values and env ids of RLlib 0.6 to 0.8.0 and its Tune that are not ours."""

import re
from dataclasses import dataclass
from typing import Any

from gymnasium.envs.registration import find_highest_version, registry


@dataclass(frozen=True)
class Absent:
    """A key that we lack. Its `idle` values ask for what happens here anyway."""

    idle: tuple[Any, ...]
    reason: str
    is_refused: bool = False


def _only(*idle: Any, reason: str) -> Absent:
    """Any other value would change what is learned or written, so it is refused."""
    return Absent(idle, reason, is_refused=True)


def _unused(*idle: Any, reason: str) -> Absent:
    """Any other value changes only how RLlib goes about its work, so it gets a warning."""
    return Absent(idle, reason)


def _moot(names: str) -> dict[str, Absent]:
    """These tune a feature that another key must turn on, and that key is refused."""
    return dict.fromkeys(names.split(), _unused(reason="the feature is off"))


_RELU = _only("relu", reason="set model.fcnet_activation, which is for every layer")
_TORCH = "the framework is always torch"
_OFFLINE = "there is no offline data"
_NO_UPLOAD = _only("", reason="the run's folder is not uploaded")

RENAMED_IN_TUNE = {
    "alg": "run",
    "algorithm": "run",
    "num_trials": "num_samples",
    "repeat": "num_samples",
    "resources": "resources_per_trial",
    "trial_resources": "resources_per_trial",
}
TUNE = {
    "checkpoint_at_end": _unused(True, reason="a run always saves at its end"),
    "export_formats": _only([], reason="use rl export afterwards"),
    "local_dir": _unused("", reason="--out names the folder"),
    "max_failures": _unused(0, reason="a trial that fails is not started again"),
    "sync_function": _NO_UPLOAD,
    "sync_to_cloud": _NO_UPLOAD,
    "upload_dir": _NO_UPLOAD,
    "scheduler": _only(reason="halvings stops weak trials early"),
    "verbose": _unused(reason="there is one form of progress"),
}

COMMON = {
    "collect_metrics_timeout": _unused(180, reason="sample_timeout_s limits waiting"),
    "compress_observations": _unused(False, reason="it changes only the use of memory"),
    "custom_resources_per_worker": _only({}, None, reason="workers claim only CPUs"),
    "eager": _unused(False, reason=_TORCH),
    "eager_tracing": _unused(False, reason=_TORCH),
    "framework": _unused("torch", reason=_TORCH),
    "input": _only("sampler", reason=_OFFLINE),
    "local_evaluator_tf_session_args": _unused({}, reason=_TORCH),
    "local_tf_session_args": _unused({}, reason=_TORCH),
    "log_level": _unused("INFO", "WARN", reason="there is no log"),
    "log_sys_usage": _unused(False, reason="results have no such figures"),
    "metrics_smoothing_episodes": _only(100, reason="means are over 100 episodes"),
    "monitor": _only(False, reason="rl evaluate films episodes"),
    "no_done_at_end": _only(False, reason="only an episode that is cut off has a value at its end"),
    "no_eager_on_workers": _unused(False, reason=_TORCH),
    "num_cpus_for_driver": _unused(1, reason="--cpus-per-trial sets what a trial claims"),
    "num_gpus_per_worker": _only(0, reason="workers sample on the CPU"),
    "output": _only(None, reason=_OFFLINE),
    "preprocessor_pref": _only("deepmind", reason="use env_preset and env_wrappers"),
    "remote_worker_envs": _unused(False, reason="a worker steps its envs itself"),
    "sample_async": _unused(False, reason="a worker samples when it is asked"),
    "soft_horizon": _only(False, reason="horizon always resets the env"),
    "synchronize_filters": _only(True, reason="filters are always synchronised"),
    "tf_session_args": _unused({}, reason=_TORCH),
    "use_pytorch": _unused(True, reason=_TORCH),
    **dict.fromkeys(
        ["memory", "memory_per_worker", "object_store_memory", "object_store_memory_per_worker"],
        _unused(0, reason="no memory is reserved"),
    ),
    **_moot("input_evaluation postprocess_inputs shuffle_buffer_size remote_env_batch_wait_ms"),
    **_moot("output_compress_columns output_max_file_size"),
}

_ACTOR_CRITIC = {
    "entropy_coeff_schedule": _only(None, reason="entropy_coeff is constant"),
    "use_gae": _only(True, reason="advantages always use GAE, whose lambda may be 1"),
}
_PPO = _ACTOR_CRITIC | {
    "shuffle_sequences": _only(True, reason="minibatches are always shuffled"),
    "simple_optimizer": _unused(False, reason="optimizer_class chooses the optimizer"),
    "straggler_mitigation": _only(False, reason="every worker's batch is waited for"),
}
_A2C = _ACTOR_CRITIC | {"microbatch_size": _unused(None, reason="a batch is learned from whole")}
_IMPALA = _ACTOR_CRITIC | {
    "_fake_sampler": _only(False, reason="workers always sample"),
    "learner_queue_timeout": _unused(300, reason="sample_timeout_s limits waiting"),
    "minibatch_buffer_size": _only(1, reason="a batch gets its num_sgd_iter updates in a row"),
    "num_aggregation_workers": _unused(0, reason="the driver gathers the batches"),
    "num_data_loader_buffers": _unused(1, reason="the learner loads one batch at a time"),
    "opt_type": _only("adam", reason="the optimiser is always Adam"),
    "replay_proportion": _only(0, reason="this algorithm replays no batches"),
    **_moot("decay momentum epsilon replay_buffer_num_slots"),
}
_APPO = _IMPALA | {
    "use_kl_loss": _only(False, reason="APPO has no KL penalty"),
    "vtrace_clip_pg_rho_threshold": _only(1, reason="only IMPALA has it"),
    **_moot("kl_coeff kl_target"),
}
_DQN = {
    "adam_epsilon": _only(1e-8, reason="Adam's epsilon is 1e-8"),
    "noisy": _only(False, reason="there are no noisy layers"),
    "num_atoms": _only(1, reason="there is no distributional DQN"),
    "parameter_noise": _only(False, reason="only DDPG and TD3 have it"),
    "soft_q": _only(False, reason="DQN explores with epsilon alone"),
    **_moot("v_min v_max sigma0 softmax_temp"),
}
_CONTINUOUS = {
    "grad_norm_clipping": _only(None, reason="only DQN and APEX have it"),
    "use_state_preprocessor": _unused(True, False, reason="model always sets the trunk"),
    **_moot("exploration_fraction"),
}
_STEADY_NOISE = "the noise keeps its size"
_DDPG = _CONTINUOUS | {
    "actor_hidden_activation": _RELU,
    "actor_loss_coeff": _only(reason="set actor_lr"),
    "critic_hidden_activation": _RELU,
    "critic_loss_coeff": _only(1, reason="set critic_lr"),
    "exploration_final_eps": _only(1, reason=_STEADY_NOISE),
    "exploration_should_anneal": _only(False, reason=_STEADY_NOISE),
    "use_huber": _only(False, reason="the critic's loss is the squared error"),
    **_moot("exploration_final_scale huber_threshold"),
}
_SAC = _CONTINUOUS | {
    "exploration_enabled": _only(True, reason="training always explores"),
    "policy": _only("GaussianLatentSpacePolicy", reason="the network follows from the spaces"),
    **_moot("exploration_final_eps"),
}
BY_ALGORITHM = {
    "PPO": _PPO,
    "A2C": _A2C,
    "A3C": _ACTOR_CRITIC,
    "IMPALA": _IMPALA,
    "APPO": _APPO,
    "DQN": _DQN,
    "APEX": _DQN,
    "DDPG": _DDPG,
    "TD3": _DDPG,
    "APEX_DDPG": _DDPG,
    "SAC": _SAC,
}

MODEL = {
    "conv_activation": _only("relu", reason="convolutions always use relu"),
    "custom_action_dist": _only(None, reason="the distribution follows from the action space"),
    "custom_preprocessor": _only(None, reason="use env_wrappers"),
    "free_log_std": _only(True, reason="the spread of actions is always a weight of its own"),
    "no_final_linear": _only(False, reason="a linear layer always ends the network"),
    "squash_to_range": _only(False, reason="clip_actions keeps actions in range"),
    "state_shape": _only(None, reason="lstm_cell_size sets the state's size"),
    **_moot("grayscale zero_mean"),
}

# Their dotted key, and ours that means the same.
MOVED = {
    "vf_share_layers": "model.vf_share_layers",
    "exploration_sigma": "exploration_ou_sigma",
    "exploration_theta": "exploration_ou_theta",
    "noise_clip": "target_noise_clip",
    "noise_scale": "exploration_ou_noise_scale",
    "Q_model.hidden_layer_sizes": "critic_hiddens",
    "policy_model.hidden_layer_sizes": "actor_hiddens",
    "optimization.actor_learning_rate": "actor_lr",
    "optimization.critic_learning_rate": "critic_lr",
    "optimization.entropy_learning_rate": "alpha_lr",
    "multiagent.policy_graphs": "multiagent.policies",
}
SAC_SECTIONS = {
    "Q_model": {"hidden_activation": _RELU},
    "policy_model": {"hidden_activation": _RELU},
    "optimization": {},
}

# Under evaluation_config. Evaluation here is always greedy.
GREEDY = (
    ("exploration_enabled", False),
    ("exploration_final_eps", 0),
    ("exploration_fraction", 0),
    ("explore", False),
)


def current_env(name: str) -> str:
    """The id that gymnasium has today for one of gym's that it no longer makes."""
    if game := re.fullmatch(r"(\w+)Deterministic-(v[04])", name):
        return f"{game[1]}NoFrameskip-{game[2]}"  # the preset skips the same four frames
    is_made = name in registry and "mujoco_py" not in str(registry[name].entry_point)
    parts = re.fullmatch(r"(\w+)-v([0-9])", name)
    if (
        parts
        and not is_made
        and (newest := find_highest_version(None, parts[1]) or 0) > int(parts[2])
    ):
        return f"{parts[1]}-v{newest}"
    return name


def is_atari(env: Any) -> bool:
    return isinstance(env, str) and ("NoFrameskip-" in env or env.startswith("ALE/"))


def current_filter(name: Any) -> Any:
    return "MeanStdFilter" if name == "ConcurrentMeanStdFilter" else name
