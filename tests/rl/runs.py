"""Short runs of PPO, and what they have learned."""

import rl
from tests.rl.toys import flat

QUICK = {"num_workers": 0, "seed": 0, "num_sgd_iter": 1, "sample_batch_size": 16}
QUICK |= {"train_batch_size": 64}


def weights(checkpoint):
    with rl.load_trainer(checkpoint, trust_code=True) as trainer:
        return flat(trainer.get_weights())
