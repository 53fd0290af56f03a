"""LightGBM trees as a pair network: LightGBM runs them here, and ONNX once exported."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from lightgbm import Booster
from torch import Tensor, nn

from relatum.logits import IMPOSSIBLE

CATEGORIES = [0, 1, 2]
"""The columns that hold the subject, the object and the predicate."""


def tree_inputs(geometry: Tensor, subject: Tensor, object_: Tensor, predicate: Tensor) -> Tensor:
    """A row `[..., 3 + FEATURES]` for each candidate triplet."""
    names = torch.stack([subject, object_, predicate], dim=-1)
    return torch.cat([names.float(), geometry], dim=-1)


class Trees(nn.Module):
    """Trees that correct a table of logits, in which an invalid triplet is impossible."""

    def __init__(self, booster: Booster, table: nn.Module, predicates: int) -> None:
        super().__init__()
        self.model = booster.model_to_string()
        self.nodes = _nodes(booster)
        self.table = table
        self.predicates = predicates

    def forward(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        predicate = torch.arange(self.predicates, device=subject.device)
        positions = torch.broadcast_tensors(subject[:, None], object_[:, None], predicate)
        rows = tree_inputs(geometry[:, None].expand(-1, self.predicates, -1), *positions).flatten(
            0, 1
        )
        start = self.table(geometry, subject, object_)
        logits = start + self._sum_of_trees(rows).reshape(-1, self.predicates)
        return torch.where(start > IMPOSSIBLE / 2, logits, IMPOSSIBLE)

    def _sum_of_trees(self, rows: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return torch.onnx.ops.symbolic(
                "ai.onnx.ml::TreeEnsembleRegressor",
                [rows],
                {"n_targets": 1, **self.nodes},
                dtype=torch.float32,
                shape=(rows.shape[0], 1),
                version=3,
            )
        booster = Booster(model_str=self.model)
        return rows.new_tensor(booster.predict(rows.cpu().numpy(), raw_score=True))


def _nodes(booster: Booster) -> dict[str, list[Any]]:
    """The attributes of ONNX's TreeEnsembleRegressor."""
    # onnxmltools 1.16 gets 6% of the Open Images model's logits wrong, by up to 0.13.
    columns = defaultdict(list)

    def add(**values: object) -> None:
        for name, value in values.items():
            columns[name].append(value)

    for number, tree in enumerate(booster.dump_model()["tree_info"]):
        nodes = [tree["tree_structure"]]
        for place, node in enumerate(nodes):  # Children join the list as it is walked.
            add(nodes_treeids=number, nodes_nodeids=place)
            if "leaf_value" in node:
                add(nodes_modes="LEAF", nodes_featureids=0, nodes_values=0.0)
                add(nodes_truenodeids=0, nodes_falsenodeids=0)
                add(target_treeids=number, target_nodeids=place, target_ids=0)
                add(target_weights=float(node["leaf_value"]))
            else:
                mode = "BRANCH_EQ" if node["decision_type"] == "==" else "BRANCH_LEQ"
                add(nodes_modes=mode, nodes_featureids=node["split_feature"])
                add(nodes_values=_rounded_down(float(node["threshold"])))
                add(nodes_truenodeids=len(nodes), nodes_falsenodeids=len(nodes) + 1)
                nodes += [node["left_child"], node["right_child"]]
    return dict(columns)


def _rounded_down(threshold: float) -> float:
    """The float32 that splits float32 inputs exactly as this float64 does."""
    nearest = np.float32(threshold)
    return float(nearest if float(nearest) <= threshold else np.nextafter(nearest, -np.inf))
