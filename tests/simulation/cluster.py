"""A world in which nodes are added and removed."""

import functools

from miniray._wire import messages
from miniray._wire.labels import NODE_ID, NodeChoice, only_node
from tests.engine.head import founder
from tests.simulation import node_invariants
from tests.simulation.world import RESOURCES, World

SIZES = [{"CPU": 1.0}, {"CPU": 2.0}, {"CPU": 2.0, "GPU": 1.0}]
ZONES = "a", "b"
STRATEGIES = ["PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD"]
MOST_NODES = 4


def in_zone(zone):
    return (("zone", True, (zone,)),)


class ClusterWorld(World):
    WELCOME = founder({"CPU": 1.0}, is_cluster=True)

    def __init__(self, seed):
        super().__init__(seed)
        self.nodes = self.head.scheduler.nodes
        self.removing = set()  # until the head answers
        self.change_rate = self.rng.choice([0.01, 0.03, 0.06])
        for _ in range(2):
            self.add_node()

    def run(self, steps):
        super().run(steps)
        assert not self.removing, "a removal is never answered"
        return self

    def wind_down(self):
        """Whatever may wait for a node gets one."""
        super().wind_down()
        for zone in ZONES:
            self.add_node(RESOURCES, zone)

    def step(self, move):
        super().step(move)
        node_invariants.check(self)

    def any_move(self):
        if self.rng.random() > self.change_rate:
            return super().any_move()
        removable = self.nodes.living[1:]
        if self.rng.randrange(MOST_NODES) < len(removable):
            return functools.partial(self.remove_node, self.rng.choice(removable).node.id)
        return self.add_node

    def add_node(self, resources=None, zone=None):
        id_ = f"node {len(self.nodes.by_id)}"
        labels = {NODE_ID: id_, "zone": zone or self.rng.choice(ZONES)}
        resources = resources or self.rng.choice(SIZES)
        node = messages.NodeSpec(id_, "", resources, labels, (), False, {})
        self.order(messages.AddNode(node), lambda _: None)

    def remove_node(self, node):
        def answered(_):
            self.removing.remove(node)
            node_invariants.check_gone(self, node)

        self.removing.add(node)
        self.order(messages.RemoveNode(node, True), answered)

    def order(self, message, answer):
        self.seen[type(message)] += 1
        self.head.handle(self.driver.id, message, answer)

    def some_nodes(self):
        node, zone = self.rng.choice(list(self.nodes.by_id)[-4:]), self.rng.choice(ZONES)
        tied = NodeChoice((only_node(node),), fails_without_a_node=True)
        special = [
            NodeChoice(spread=True),
            NodeChoice((in_zone(zone),)),
            NodeChoice((only_node(node), in_zone(zone))),
            NodeChoice(preferred=in_zone(zone)),
            NodeChoice(favourite=node),
            NodeChoice(near=tuple((block, 1) for block in list(self.blocks)[-2:])),
            tied,
            tied._replace(fails_when_busy=True),
        ]
        return self.rng.choice(special) if self.rng.randrange(2) else NodeChoice()

    def some_strategy(self, creation):
        rng = self.rng
        return creation._replace(
            strategy=rng.choice(STRATEGIES),
            selectors=[rng.choice([(), (), in_zone(ZONES[0])]) for _ in creation.bundles],
            same_label=rng.choice(["", "", "zone"]),
        )
