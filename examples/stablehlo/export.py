"""Runs what `stapes compile --emit stablehlo` writes, on the XLA of the jax package."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_compile_options
from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context

FORMAT_VERSION = 1
ELEMENTS = {"f32": np.float32, "i32": np.int32, "i1": np.bool_}
CONTEXT = make_ir_context()


def plain(attribute: Any) -> Any:
    """An MLIR attribute as Python's dictionaries, lists, strings and numbers."""
    if isinstance(attribute, ir.DictAttr):
        return {attribute[at].name: plain(attribute[at].attr) for at in range(len(attribute))}
    if isinstance(attribute, ir.ArrayAttr):
        return [plain(item) for item in attribute]
    if isinstance(attribute, ir.StringAttr):
        return attribute.value_bytes.decode(errors="surrogateescape")  # A token may be part of a character.
    return attribute.value


def stapes_attributes(operation: Any) -> dict[str, Any]:
    names = (name for name in operation.attributes if name.startswith("stapes."))
    return {name.removeprefix("stapes."): plain(operation.attributes[name]) for name in names}


class Step:
    """One function of an export, compiled with a replica on each of the devices."""

    def __init__(self, function: Any, tables: list[Any], devices: list[Any]) -> None:
        self.arguments = plain(function.attributes.get("arg_attrs", ir.ArrayAttr.get([])))
        self.results = plain(function.attributes["res_attrs"])
        self.types = [(ELEMENTS[str(type_.element_type)], type_.shape) for type_ in function.type.inputs]
        # XLA compiles a module's `main`.
        module = ir.Module.create()
        main, *_ = (each.operation.clone(ir.InsertionPoint(module.body)) for each in [function, *tables])
        main.attributes["sym_name"] = ir.StringAttr.get("main")
        text = module.operation.get_asm(enable_debug_info=True)
        options = get_compile_options(len(devices), 1, np.array([[device.id] for device in devices]))
        self.executable = devices[0].client.compile_and_load(text, devices, options)
        self.devices = devices
        mesh = jax.sharding.Mesh(devices, "replicas")
        self.sharding = jax.NamedSharding(mesh, jax.P())  # type: ignore[no-untyped-call]

    def join(self, parts: list[Any]) -> jax.Array:
        """To jax it is one replicated array, though the replicas' parts may differ."""
        return jax.make_array_from_single_device_arrays(parts[0].shape, self.sharding, parts)

    def upload(self, index: int, values: list[Any]) -> jax.Array:
        element, shape = self.types[index]
        parts = []
        for value, device in zip(values, self.devices, strict=True):
            if list(np.shape(value)) != shape:
                name = self.arguments[index]["stapes.name"]
                raise ValueError(f"{name} has the shape {list(np.shape(value))}, and the model's is {shape}")
            parts.append(jax.device_put(np.array(value, element), device))
        return self.join(parts)

    def __call__(self, state: dict[str, Any], *inputs: dict[str, Any]) -> dict[str, Any]:
        """Takes each replica's inputs, and gives the outputs. It updates `state`, using up its arrays."""
        arrays = []
        for index, argument in enumerate(self.arguments):
            name = argument["stapes.name"]
            if argument["stapes.role"] == "input":
                arrays.append(self.upload(index, [own[name] for own in inputs]))
            elif isinstance(state[name], jax.Array):
                arrays.append(state[name])
            else:
                arrays.append(self.upload(index, [state[name]] * len(self.devices)))
        values = self.executable.execute_sharded(arrays).disassemble_into_single_device_arrays()
        outputs: dict[str, Any] = {}
        for result, parts in zip(self.results, values, strict=True):
            (outputs if result["stapes.role"] == "output" else state)[result["stapes.name"]] = self.join(
                parts
            )
        return outputs


class Export:
    """`facts` holds the module's attributes. A function is compiled when it is first asked for."""

    def __init__(self, path: Path) -> None:
        self.module = ir.Module.parse(path.read_text(), CONTEXT)
        self.facts = stapes_attributes(self.module.operation)
        if self.facts.get("version") != FORMAT_VERSION:
            raise ValueError(f"{path} is not a stapes export of version {FORMAT_VERSION}")
        self.devices = jax.local_devices()[: None if self.facts.get("replicated") else 1]
        self.functions: dict[tuple[str, int | None], Any] = {}
        self.tables = []
        for function in self.module.body.operations:
            if facts := stapes_attributes(function):
                self.functions[facts["entry"], facts.get("bucket")] = function
            else:
                self.tables.append(function)
        self.steps: dict[tuple[str, int | None], Step] = {}

    def step(self, entry: str, bucket: int = 0) -> Step:
        key = (entry, None) if (entry, None) in self.functions else (entry, bucket)
        if key not in self.functions:
            raise ValueError(f"the export has no entry point {entry} for bucket {bucket}")
        if key not in self.steps:
            with CONTEXT, ir.Location.unknown():
                self.steps[key] = Step(self.functions[key], self.tables, self.devices)
        return self.steps[key]
