"""What to tell someone who writes a key or a flag of Stable-Baselines3, its zoo or later RLlib."""

import difflib
import re
from collections.abc import Collection, Mapping

# Our keys for each of theirs. The first that the algorithm has is the one that is meant.
_KEYS = {
    # Stable-Baselines3 and its zoo
    "action_noise": "exploration_noise_type",
    "activation_fn": "model.fcnet_activation",
    "batch_size": "sgd_minibatch_size train_batch_size",
    "callback": "callbacks",
    "clip_range": "clip_param",
    "clip_range_vf": "vf_clip_param",
    "ent_coef": "entropy_coeff initial_alpha",
    "env_kwargs": "env_config",
    "env_wrapper": "env_wrappers",
    "eval_episodes": "evaluation_num_episodes",
    "eval_freq": "evaluation_interval",
    "features_extractor_class": "model.custom_model",
    "features_extractor_kwargs": "model.custom_options",
    "gae_lambda": "lambda",
    "gradient_steps": "training_intensity num_sgd_iter",
    "learning_rate": "lr",
    "lstm_hidden_size": "model.lstm_cell_size",
    "max_grad_norm": "grad_clip grad_norm_clipping",
    "n_critics": "twin_q",
    "n_envs": "num_envs_per_worker",
    "n_epochs": "num_sgd_iter",
    "n_eval_episodes": "evaluation_num_episodes",
    "n_steps": "n_step sample_batch_size",
    "net_arch": "actor_hiddens model.fcnet_hiddens",
    "noise_std": "exploration_gaussian_sigma",
    "noise_type": "exploration_noise_type",
    "normalize": "observation_filter",
    "policy_kwargs": "model",
    "share_features_extractor": "model.vf_share_layers",
    "target_kl": "kl_target",
    "target_policy_noise": "target_noise",
    "target_update_interval": "target_network_update_freq",
    "train_freq": "sample_batch_size",
    "vf_coef": "vf_loss_coeff",
    # RLlib, before and after 2019
    "act_noise": "exploration_gaussian_sigma",
    "actor_learning_rate": "actor_lr",
    "callbacks_class": "callbacks",
    "capacity": "buffer_size",
    "critic_learning_rate": "critic_lr",
    "custom_model_config": "model.custom_options",
    "entropy_learning_rate": "alpha_lr",
    "epsilon": "exploration_final_eps",
    "evaluation_duration": "evaluation_num_episodes",
    "exploration_config": "exploration_final_eps exploration_noise_type",
    "exploration_sigma": "exploration_ou_sigma",
    "exploration_theta": "exploration_ou_theta",
    "grad_clip": "grad_norm_clipping",
    "ignore_env_runner_failures": "ignore_worker_failures",
    "lambda_": "lambda",
    "lstm_use_prev_action": "model.lstm_use_prev_action_reward",
    "lstm_use_prev_reward": "model.lstm_use_prev_action_reward",
    "min_sample_timesteps_per_iteration": "timesteps_per_iteration",
    "min_sample_timesteps_per_reporting": "timesteps_per_iteration",
    "min_time_s_per_iteration": "min_iter_time_s",
    "min_time_s_per_reporting": "min_iter_time_s",
    "minibatch_size": "sgd_minibatch_size train_batch_size",
    "model_config": "model",
    "model_config_dict": "model",
    "noise_clip": "target_noise_clip",
    "noise_scale": "exploration_ou_noise_scale",
    "num_cpus_per_env_runner": "num_cpus_per_worker",
    "num_env_runners": "num_workers",
    "num_envs_per_env_runner": "num_envs_per_worker",
    "num_epochs": "num_sgd_iter",
    "num_gpus": "device",
    "num_gpus_per_learner": "device",
    "num_learner_workers": "num_learners",
    "num_rollout_workers": "num_workers",
    "num_steps_sampled_before_learning_starts": "learning_starts",
    "policy_graphs": "multiagent.policies",
    "policy_model": "actor_hiddens",
    "policy_model_config": "actor_hiddens",
    "Q_model": "critic_hiddens",
    "q_model_config": "critic_hiddens",
    "recreate_failed_workers": "ignore_worker_failures",
    "replay_buffer_config": "buffer_size",
    "restart_failed_env_runners": "ignore_worker_failures",
    "rollout_fragment_length": "sample_batch_size",
    "sgd_batchsize": "sgd_minibatch_size",
    "sgd_stepsize": "lr",
    "timesteps_per_batch": "train_batch_size",
    "train_batch_size_per_learner": "train_batch_size",
    "training_intensity": "num_sgd_iter",
    "use_kl_loss": "kl_coeff",
}
# The same for the limits under `stop`, by the last part of their names.
_LIMITS = {
    "episode_return_mean": "episode_reward_mean",
    "n_timesteps": "timesteps_total",
    "num_env_steps_sampled": "timesteps_total",
    "num_env_steps_sampled_lifetime": "timesteps_total",
    "num_episodes_lifetime": "episodes_total",
    "total_timesteps": "timesteps_total",
}
_TORCH_ALONE = "leave it out, since the framework is always torch"
_STEP_LIMIT = "a run's length is --stop-steps, or timesteps_total under stop"
_AT_THE_TOP = "it stands at the top of a config file, beside 'config'"
_ADVICE = {
    **dict.fromkeys(["algorithm", "checkpoint", "halvings", "num_samples", "seeds"], _AT_THE_TOP),
    "stop": _AT_THE_TOP,
    "eager_tracing": _TORCH_ALONE,
    "frame_stack": "put FrameStackObservation in env_wrappers",
    "framework": _TORCH_ALONE,
    "framework_str": _TORCH_ALONE,
    "log_std_init": "model.initial_std sets the spread itself, not its logarithm",
    "n_timesteps": _STEP_LIMIT,
    "policy": "leave it out, since the network follows from the observation space",
    "tensorboard_log": "leave it out, since TensorBoard reads the run's folder",
    "total_timesteps": _STEP_LIMIT,
}
# These look like keys of ours, but name features that are not here.
_MISSING = {
    *("adam_epsilon", "entropy_coeff_schedule", "evaluation_num_env_runners", "num_atoms"),
    *("evaluation_num_workers", "exploration_final_scale", "exploration_initial_eps", "noisy"),
    *("minibatch_buffer_size", "normalize_actions", "normalize_advantage", "soft_horizon"),
    *("num_gpus_per_env_runner", "num_gpus_per_worker", "optimize_memory_usage", "rms_prop_eps"),
    *("sde_sample_freq", "use_gae", "use_huber", "use_rms_prop", "use_sde", "verbose"),
    "observation_fn",
}

# Our flags for each of theirs. The first that the command has is the one that is meant.
_FLAGS = {
    "--checkpoint-freq": "--checkpoint-every",
    "--conf": "--config",
    "--conf-file": "--config",
    "--config-file": "--config",
    "--env-id": "--env",
    "--experiment-name": "--out",
    "--folder": "--out",
    "--gym-id": "--env",
    "--hyperparams": "--set",
    "--keep-checkpoints-num": "--keep-checkpoints",
    "--local-dir": "--out",
    "--log-folder": "--out",
    "--n-episodes": "--episodes",
    "--n-timesteps": "--stop-steps",
    "--n-trials": "--num-samples",
    "--num-env-runners": "--workers",
    "--num-workers": "--workers",
    "--optimize": "--search",
    "--optimize-hyperparameters": "--search",
    "--output": "--out",
    "--pruner": "--halvings",
    "--ray-address": "--address",
    "--redis-address": "--address",
    "--resources-per-trial": "--cpus-per-trial",
    "--restore": "--from --resume",
    "--sampler": "--search",
    "--save-freq": "--checkpoint-every",
    "--scheduler": "--halvings",
    "--steps": "--stop-steps",
    "--stochastic": "--explore",
    "--stop": "--stop-steps",
    "--stop-iters": "--iterations",
    "--stop-timesteps": "--stop-steps",
    "--storage-path": "--out",
    "--tensorboard-log": "--out",
    "--timesteps": "--stop-steps",
    "--total-timesteps": "--stop-steps",
    "--trained-agent": "--from --resume",
    "--yaml-file": "--config",
    "-conf": "--config",
    "-f": "--config",
    "-i": "--from --resume",
    "-n": "--stop-steps",
    "-params": "--set",
}
_FRAMEWORK_FLAGS = ("--eager", "--framework", "--torch")
_ALGORITHM_FLAGS = ("--alg", "--algo", "--algorithm", "--run")
_CLOSE, _LONGEST_WORD = 0.75, 60


def key_hint(name: str, known: Collection[str]) -> str:
    """The end of a message about the dotted key `name`, given the algorithm's keys."""
    last = name.rpartition(".")[2]
    if meant := _meant_keys(last, known):
        return f"; did you mean {meant[0]!r}?"
    if last in _ADVICE:
        return f"; {_ADVICE[last]}"
    if last in _MISSING or last in _KEYS:
        return "; this algorithm has nothing like it"
    section = name.removesuffix(last)
    beside = {key.removeprefix(section): key for key in known if key.startswith(section)}
    anywhere = {key.rpartition(".")[2]: key for key in known}
    near = _nearest(last, beside) or _nearest(last, anywhere)
    return f"; did you mean {near!r}?" if near else ""


def top_level_hint(name: str, keys: Collection[str], settings: Collection[str]) -> str:
    """For a key at the top of a file, given those that belong there and those of `config`."""
    if meant := _meant_keys(name, settings):
        return f"; did you mean {meant[0]!r}, under 'config'?"
    if _ADVICE.get(name, _AT_THE_TOP) != _AT_THE_TOP:
        return f"; {_ADVICE[name]}"
    if re.fullmatch(r".+-v[0-9]", name):
        return "; write the env's id after 'env', and its settings under 'config'"
    if near := _nearest(name, {key: key for key in keys}):
        return f"; did you mean {near!r}?"
    return "; a trainer's settings go under 'config'"


def limit_name(name: str) -> str:
    """Our name for a limit, or else what is worth comparing with our names."""
    last = name.rpartition("/")[2]
    return _LIMITS.get(last, last)


def flag_hint(flag: str, flags: Collection[str], keys: Collection[str]) -> str:
    """The end of a message about `flag`, given the command's flags and what `--set` may set."""
    flag = flag.replace("_", "-")
    if meant := [ours for ours in (flag, *_FLAGS.get(flag, "").split()) if ours in flags]:
        return f"; did you mean {meant[0]!r}?"
    if flag in _ALGORITHM_FLAGS:
        is_training = "--stop-steps" in flags
        advice = "write the algorithm first, as in 'rl train PPO'"
        return f"; {advice if is_training else 'the run knows its algorithm'}"
    if flag in _FRAMEWORK_FLAGS:
        return f"; {_TORCH_ALONE}"
    if meant := _meant_keys(flag.lstrip("-").replace("-", "_"), keys):
        return f"; did you mean '--set {meant[0]}=...'?"
    by_word = {ours.lstrip("-"): ours for ours in flags if ours not in ("-h", "--help")}
    near = _nearest(flag.lstrip("-"), by_word)
    return f"; did you mean {near!r}?" if near else ""


def _nearest(word: str, by_word: Mapping[str, str]) -> str | None:
    """What a misspelt or cut-off `word` stands for. A far guess would mislead, so none is made."""
    word = word[:_LONGEST_WORD].lower()
    near = difflib.get_close_matches(word, by_word, 1, _CLOSE)
    near += [full for full in by_word if len(word) > 2 and full.startswith(word)]
    return by_word[near[0]] if near else None


def _meant_keys(name: str, known: Collection[str]) -> list[str]:
    """The key of that name in whatever section it is, or else our keys for it."""
    in_a_section = [key for key in known if name in (key, key.rpartition(".")[2])]
    return in_a_section or [key for key in _KEYS.get(name, "").split() if key in known]
