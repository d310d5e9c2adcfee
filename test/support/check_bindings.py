"""Run with one TensorRT's real bindings on the path: checks each name and call that our source
can reach under that version, and prints what it checked as JSON."""

import ast
import json
import re
import sys
from pathlib import Path
from unittest import mock

import tensorrt_bindings as trt

import yolo_trt_ros
from yolo_trt_ros.backends.tensorrt import versions
from yolo_trt_ros.backends.tensorrt.log import explain_load_failure, tensorrt_logger
from yolo_trt_ros.backends.tensorrt.network import _growing_output

PACKAGE = Path(yolo_trt_ros.__file__).parent
FILES = [
    *(PACKAGE / f"backends/tensorrt/{name}.py" for name in ("log", "network", "versions")),
    PACKAGE / "engines/builder.py",
]
if versions.takes_scales_on_tensors(trt):
    FILES.append(PACKAGE / "backends/tensorrt/weak_typing.py")
# What our variables and calls hold.
TYPE_OF = {
    "trt": trt,
    "builder": trt.Builder,
    "config": trt.IBuilderConfig,
    "context": trt.IExecutionContext,
    "contexts": trt.IExecutionContext,
    "creator": trt.IPluginCreator,
    "engine": trt.ICudaEngine,
    "get_error": trt.ParserError,
    "get_input": trt.ITensor,
    "get_tensor_dtype": trt.DataType,
    "inspector": trt.EngineInspector,
    "layer": trt.ILayer,
    "network": trt.INetworkDefinition,
    "parser": trt.OnnxParser,
    "profile": trt.IOptimizationProfile,
    "registry": trt.IPluginRegistry,
    "runtime": trt.Runtime,
    "timings": trt.ITimingCache,
}
checked, problems = {}, []


def truth(test):
    """True or False where the version decides the condition, else None."""
    text = ast.unparse(test)
    if re.fullmatch(r"(not )?(is_rtx\(trt\)|_is_classic_before\(trt, [\d, ]+\))", text):
        return eval(text, {**vars(versions), "trt": trt})
    if text == "strongly_typed" and not versions.takes_precision_from_graph(trt, "fp32", False):
        return False
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return True if True in map(truth, test.values) else None
    return None


def reachable(statements):
    for statement in statements:
        if isinstance(statement, ast.If) and (decided := truth(statement.test)) is not None:
            branch = statement.body if decided else statement.orelse
            yield from reachable(branch)
            if branch and isinstance(branch[-1], ast.Return):
                return
        elif isinstance(statement, ast.FunctionDef):
            yield from reachable(statement.body)
        else:
            yield from ast.walk(statement)


def owner_of(node):
    while isinstance(node, (ast.Call, ast.Subscript)):
        node = node.func if isinstance(node, ast.Call) else node.value
    name = getattr(node, "id", None) or getattr(node, "attr", "")
    if isinstance(node, ast.Attribute) and name[0].isupper() and (outer := owner_of(node.value)):
        return getattr(outer, name, None)
    return TYPE_OF.get(name.lstrip("_"))


def signatures(function):
    """The least and the most arguments of each overload, from pybind11's docstring."""
    for parameters in re.findall(r"^(?:\d+\. )?\w+\((.*)\) ->", function.__doc__ or "", re.M):
        parts = [
            p
            for p in re.sub(r"\[[^\]]*\]|<[^>]*>", "", parameters).split(", ")
            if re.match(r"(?!self)\w+:", p)
        ]
        yield sum("=" not in part for part in parts), len(parts)


def check(node):
    attribute = node.func if isinstance(node, ast.Call) else node
    if not isinstance(attribute, ast.Attribute) or (owner := owner_of(attribute.value)) is None:
        return
    if attribute.attr in ("clear", "values", "__init__"):
        return
    name = f"{owner.__name__}.{attribute.attr}"
    if not hasattr(owner, attribute.attr):
        problems.append(f"{name} does not exist")
        return
    member = getattr(owner, attribute.attr)
    checked.setdefault(name, "")
    if isinstance(attribute.ctx, ast.Store) and member.fset is None:
        problems.append(f"{name} cannot be set")
    if isinstance(node, ast.Call):
        function = member.__init__ if isinstance(member, type) else member
        checked[name] = function.__doc__.partition("\n")[0]
        if node.keywords or not any(
            low <= len(node.args) <= high for low, high in signatures(function)
        ):
            problems.append(f"{name} does not take {len(node.args)} arguments: {function.__doc__}")


for path in FILES:
    for node in reachable(ast.parse(path.read_text()).body):
        check(node)

# Our subclasses are really made, and the logger is really handed to the bindings.
sys.modules["tensorrt"] = trt
tensorrt_logger().log(trt.ILogger.Severity.ERROR, "Magic tag does not match")
assert "no TensorRT engine" in explain_load_failure()
assert isinstance(_growing_output(trt, mock.Mock()), trt.IOutputAllocator)
if (monitor := versions.watch_progress(trt, mock.Mock(), (shares := []).append)) is not None:
    monitor.phase_start("all", None, 2)
    monitor.phase_start("part", "all", 2)
    assert monitor.step_complete("part", 0) and shares == [0.25]
assert tuple(trt.Dims((1, 3, 4, 5))) == (1, 3, 4, 5)
assert [trt.DataType.__members__[n].name for n in ("FLOAT", "HALF", "INT32", "UINT8")]
assert (
    int(trt.ILogger.Severity.INTERNAL_ERROR)
    < int(trt.ILogger.Severity.ERROR)
    < int(trt.ILogger.Severity.WARNING)
)
strong = [
    versions.takes_precision_from_graph(trt, p, dla)
    for p, dla in (("fp16", False), ("int8", False), ("fp16", True))
]
print(json.dumps({"checked": checked, "problems": problems, "strongly_typed": strong}))
