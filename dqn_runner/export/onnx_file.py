"""Writing a run's policy to an ONNX file, once ONNX Runtime has given the same values as PyTorch."""

import io
import json
import logging
import os
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dqn_runner.envs.codec import Codec
from dqn_runner.envs.spec import ACTION_MASK
from dqn_runner.errors import InputError, brief, import_extra
from dqn_runner.evaluation.policy import Policy, read_policy, restore_policy
from dqn_runner.export.graph import Graph
from dqn_runner.export.wrappers import normaliser_of
from dqn_runner.storage.files import replacing

FORMAT_VERSION = 2


def export(run: str, path: Path, best: bool, wrapped: bool, notify: Callable[[str], None]) -> list[str]:
    """Returns a line about each of the graph's inputs and outputs."""
    config, saved = read_policy(run, best, notify)
    policy = restore_policy(config, saved, torch.device("cpu"), run)
    normaliser = None if wrapped else normaliser_of(policy)
    graph = Graph(policy.spec, policy.agent, policy.network, normaliser).eval().requires_grad_(False)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    _, runtime = (import_extra(module, "onnx", "dqn-export") for module in ("onnxscript", "onnxruntime"))
    parts = " and ".join(filter(None, (config.network.target, config.agent.target))) or "This policy"
    try:
        model = _traced(graph)
        for key, value in (_facts(policy) | {"normalizes": normaliser is not None}).items():
            model.metadata_props.add(key=key, value=json.dumps(value, default=lambda array: array.tolist()))
        content = model.SerializeToString()
        session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
        same = all(_agrees(graph, session, batch) for batch in (1, 5))
    except Exception as error:
        cause = brief(error.__cause__ or error)[:300]
        raise InputError(
            f"{parts} cannot be exported ({cause}). Use load_policy, or operations that torch.export traces."
        ) from error
    if not same:
        raise InputError(
            f"{parts} gives other values in ONNX Runtime, as a module that draws numbers would. Use load_policy."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write to {path} ({error.strerror}). Name another file.") from error

    if normaliser:
        notify("Note: NormalizeObservation is part of the graph, which takes the observations that it was given.")
    elif config.env.wrappers:
        learned = " What they learned is in the file's metadata, as wrapper_states." * wrapped
        notify(f"Note: env.wrappers are no part of the graph, which takes the observations that they return.{learned}")
    if policy.spec.field(ACTION_MASK):
        notify("Note: the action mask is no part of the graph. Take the best of the allowed actions.")
    ports = (("input", session.get_inputs()), ("output", session.get_outputs()))
    return [f"{side} {port.name}: {port.type} {port.shape}" for side, each in ports for port in each]


def _traced(graph: Graph) -> Any:
    example, batch = [torch.from_numpy(array) for array in graph.example(3)], torch.export.Dim("batch")
    logging.disable(logging.CRITICAL)  # the exporter's own warnings are nothing that a user can act on
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            torch.no_grad(),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            program = torch.onnx.export(
                graph,
                (example,),
                output_names=graph.output_names,
                dynamic_shapes=([{0: batch} for _ in example],),
                verbose=False,
            )
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
        for value in node.outputs:
            if not value.is_graph_output():
                value.name = f"/{value.name}"  # they are named after operations, and a field may be called "view" too
    for value, name in zip(program.model.graph.inputs, graph.input_names, strict=True):
        value.name = name
    return program.model_proto


def _agrees(graph: Graph, session: Any, batch: int) -> bool:
    arrays = graph.example(batch)
    with torch.no_grad():
        expected = [output.numpy() for output in graph([torch.from_numpy(array) for array in arrays])]
    found = session.run(None, dict(zip(graph.input_names, arrays, strict=True)))
    return all(
        ours.shape == theirs.shape and np.allclose(theirs, ours, rtol=1e-3, atol=1e-4 * (1 + np.abs(ours).max()))
        for ours, theirs in zip(expected, found, strict=True)
    )


def _facts(policy: Policy) -> dict[str, Any]:
    codec, config = Codec(policy.spec), policy.config
    return {
        "format_version": FORMAT_VERSION,
        "env_id": config.env.id,
        "step": policy.step,
        "frame_stack": config.env.frame_stack,
        "actions": [codec.action(index) for index in range(policy.spec.num_actions)],
        "wrapper_states": policy.wrapper_states,
        **({"columns": json.loads(policy.spec.columns)} if policy.spec.columns else {}),
    }
