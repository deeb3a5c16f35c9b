"""Users' models. They have a file to themselves because a worker that imports it imports torch."""

import torch


class Normalised(torch.nn.Module):
    """Has all that a plain stack of layers lacks: buffers, dropout and a frozen parameter."""

    def __init__(self, observation_space, model_config):
        super().__init__()
        width = model_config["custom_options"].get("width", 8)
        self.gain = torch.nn.Parameter(torch.full((1, 1), 2.0), requires_grad=False)
        self.linear = torch.nn.Linear(observation_space.shape[0], width)
        self.norm = torch.nn.BatchNorm1d(width)
        self.dropout = torch.nn.Dropout(0.1)

    def forward(self, observations):
        return self.dropout(self.norm(self.linear(observations * self.gain)).relu())


class Flattening(Normalised):
    def forward(self, observations):
        return super().forward(observations.view(len(observations), -1))


class Gated(torch.nn.Module):
    def __init__(self, observation_space, model_config):
        super().__init__()
        self.cell = torch.nn.GRUCell(observation_space.shape[0], 8)

    def get_initial_state(self):
        return [torch.full((8,), 0.1)]

    def forward(self, x, state):
        hidden = self.cell(x, state[0])
        return hidden, [hidden]
